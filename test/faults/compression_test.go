//go:build integration && soak && linux

package faults

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

func TestBtrfsCompressesTheLogs(t *testing.T) {
	const records, recordBytes = 64, 512 << 10
	disk := harness.MountLoopDisk(t, harness.Btrfs, brimDiskBytes)
	b := harness.NewBroker(t, harness.Millrace, harness.Settings{"log.dirs": filepath.Join(disk.Dir, "data")})
	b.Wrapper = disk.Enter
	b.Start()
	b.CreateTopic("text", 1, 1, nil)

	before := freeBytes(t, disk.Outside)
	client := b.Client(kgo.ProducerBatchCompression(kgo.NoCompression()))
	record := bytes.Repeat([]byte("an order"), recordBytes/8)
	for range records {
		harness.Check(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "text", Value: record}).FirstErr())
	}
	if taken := before - freeBytes(t, disk.Outside); taken > records*recordBytes/4 {
		t.Errorf("%d bytes of text take %d of the disk", records*recordBytes, taken)
	}
}

// freeBytes syncs first, as btrfs compresses only when it writes.
func freeBytes(t *testing.T, path string) int64 {
	t.Helper()
	dir, err := os.Open(path)
	harness.Check(t, err)
	var s unix.Statfs_t
	harness.Check(t, unix.Syncfs(int(dir.Fd())))
	harness.Check(t, unix.Fstatfs(int(dir.Fd()), &s))
	harness.Check(t, dir.Close())
	return int64(s.Bavail) * s.Frsize
}
