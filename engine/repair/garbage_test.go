package repair

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/segment"
)

const (
	garbageBytes = 2 << 30
	// allowedBytes is what all the work on one such file may allocate.
	allowedBytes = 200 << 20
)

// inflate makes a file huge, with random bytes in its first MiB, and no more than that on the disk.
func inflate(path string) {
	garbage := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(garbage) // It never fails.
	check(os.WriteFile(path, garbage, 0o600))
	f := must(os.OpenFile(path, os.O_WRONLY, 0))
	must(f.WriteAt([]byte{1}, garbageBytes-1))
	check(f.Close())
}

func TestAHugeGarbageFileIsNotReadWhole(t *testing.T) {
	original := write(t, ordinary)
	snapshots := must(filepath.Glob(filepath.Join(original, "*"+logdir.SnapshotSuffix)))
	e := openEngine(t, filepath.Dir(duplicate(t, original)))
	want := must(e.Log(orders)).Bounds()
	check(e.Close())

	for _, name := range []string{
		segment.Path(".", 0, segment.AbortIndexSuffix), filepath.Base(snapshots[len(snapshots)-1]),
		segment.Path(".", 0, logdir.ResumeSuffix), logdir.EpochCheckpoint, logdir.MetadataFile, logdir.DamageFile,
		"../" + logdir.RecoveryPointCheckpoint, "../" + logdir.LogStartCheckpoint + ".tmp", "../" + logdir.ScrubCheckpoint,
	} {
		t.Run(filepath.Base(name), func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)

			repaired, loaded := duplicate(t, original), duplicate(t, original)
			path := filepath.Join(repaired, name)
			inflate(path)
			inflate(filepath.Join(loaded, name))
			must(Verify(t.Context(), filepath.Dir(repaired), quick))
			items := 0
			_ = Dump(t.Context(), path, Everything(), quick, func(Item) error { // It does not know all of these files.
				items++
				return nil
			})
			if items > 10_000 {
				t.Errorf("a dump has %d items", items)
			}
			must(Repair(t.Context(), filepath.Dir(repaired), quick))
			if report := must(Verify(t.Context(), filepath.Dir(repaired), quick)); slices.ContainsFunc(report.Findings, func(f Finding) bool { return f.Damage }) {
				t.Errorf("a repair has left %+v", report)
			}
			for _, partition := range []string{repaired, loaded} {
				e := openEngine(t, filepath.Dir(partition))
				if got := must(e.Log(orders)).Bounds(); got != want {
					t.Errorf("got %+v, want %+v", got, want)
				}
				check(e.Close())
			}

			runtime.ReadMemStats(&after)
			if allocated := after.TotalAlloc - before.TotalAlloc; allocated > allowedBytes {
				t.Errorf("%d MiB were allocated", allocated>>20)
			}
		})
	}
}
