//go:build integration && soak && linux

package faults

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// onEachFileSystem runs a subtest for each.
func onEachFileSystem(t *testing.T, test func(*testing.T, harness.FileSystem)) {
	t.Helper()
	for _, kind := range []harness.FileSystem{harness.Ext4, harness.XFS} {
		t.Run(kind.Name, func(t *testing.T) { test(t, kind) })
	}
}

// TestACutLeavesTheDiskOfOneInstant tests the tests. A counter is synced to many files in turn, so
// a copy that took time, or let a later write through, would have values that were never there together.
func TestACutLeavesTheDiskOfOneInstant(t *testing.T) {
	const files = 32
	onEachFileSystem(t, func(t *testing.T, kind harness.FileSystem) {
		t.Helper()
		disk := harness.MountLoopDisk(t, kind, loneDiskBytes)
		path := func(count uint64) string { return filepath.Join(disk.Outside, fmt.Sprint(count%files)) }
		cached := filepath.Join(disk.Outside, "cached")
		harness.Check(t, os.WriteFile(cached, []byte("never synced"), 0o644))

		var synced atomic.Uint64
		failed := make(chan error)
		go func() {
			var err error
			for err == nil {
				if err = writeSynced(path(synced.Load()), synced.Load()); err == nil {
					synced.Add(1)
				}
			}
			failed <- err
		}()
		harness.Eventually(t, "each file to be overwritten", func() error {
			if synced.Load() < 10*files {
				return errors.New("it has not been")
			}
			return nil
		})
		disk.CutPower()
		t.Logf("the writer ended with: %v", <-failed)
		disk.RestorePower()

		inFlight := synced.Load()
		for want := inFlight - files; want < inFlight; want++ {
			data, err := os.ReadFile(path(want))
			harness.Check(t, err)
			if got := binary.BigEndian.Uint64(data); got != want && got != inFlight {
				t.Errorf("%s has %d, though %d was the last synced there", path(want), got, want)
			}
		}
		if data, _ := os.ReadFile(cached); string(data) == "never synced" {
			t.Error("a write that was only in the page cache has survived")
		}
	})
}

func writeSynced(path string, count uint64) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_SYNC, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(binary.Write(file, binary.BigEndian, count), file.Close())
}
