package engine

import (
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

// countCreated counts from now on the files that are written anew and have part in their path.
func (f *fixture) countCreated(part string) *atomic.Int64 {
	count := new(atomic.Int64)
	f.disk.SetHook(func(op memfs.Op, path string) error {
		if op == memfs.OpCreate && strings.Contains(path, part) {
			count.Add(1)
		}
		return nil
	})
	return count
}

// A checkpoint lists every log, so one for each log that is compacted would take quadratic time.
func TestARoundOfCompactionWritesEachCheckpointOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const partitions = 50
		config := compacting()
		config.SegmentAge = time.Minute
		f := newFixture(t, config)
		for index := range int32(partitions) {
			f.Log = f.create(Partition{Topic: "t", Index: index})
			f.add(plain("k=old"))
			f.add(plain("k=new"))
		}
		time.Sleep(2 * time.Minute) // So it is the cleaner that rolls them.
		checkpoints := f.countCreated("-offset-checkpoint")
		f.clean()
		if n := checkpoints.Load(); n > int64(len(allCheckpoints)) {
			t.Errorf("compacting %d logs wrote %d checkpoints", partitions, n)
		}
		f.kill()
		for _, f.Log = range f.engine.Logs() {
			equal(t, "records", f.contents(ReadToEnd), "1:k=new")
			equal(t, "cleaned to", f.compaction.CleanedTo(), 2)
		}
	})
}

const manyProducers = 10_000

// newCrowdedLog has one batch from each of many producers, in some fifty segments.
func newCrowdedLog(t *testing.T, config Config) *fixture {
	t.Helper()
	config.SegmentBytes = 16 << 10
	f := newFixture(t, config)
	for id := range int64(manyProducers) {
		f.add(idempotent(id, 0, 0, "key=value"))
	}
	f.ok(f.flushRolled())
	return f
}

func TestSnapshotsDoNotDwarfTheLog(t *testing.T) {
	f := newCrowdedLog(t, DefaultConfig())
	var written int64
	for _, name := range f.names("/a/t-0", "*"+logdir.SnapshotSuffix) {
		info, err := f.disk.Stat("/a/t-0/" + name)
		f.ok(err)
		written += info.Size
	}
	if written > f.Size()/2 {
		t.Errorf("%d bytes of snapshots were written for %d of log", written, f.Size())
	}
	f.kill()
	equal(t, "producers after a crash", len(f.Producers()), manyProducers)
}

func TestProducersOutliveSegmentsThatHadNoSnapshot(t *testing.T) {
	f := newCrowdedLog(t, DefaultConfig())
	f.ok(f.AdvanceStart(manyProducers - 1000))
	f.retain()
	f.ok(f.Truncate(manyProducers - 500))
	equal(t, "producers after a truncation", len(f.Producers()), manyProducers-500)
	f.kill()
	equal(t, "producers after a crash", len(f.Producers()), manyProducers-500)
	equal(t, "a retry is a duplicate", f.add(idempotent(5000, 0, 0, "key=value")).Duplicate, true)
}

func TestAProducersEarlierBatchesOutliveCompactionWithoutSnapshots(t *testing.T) {
	f := newCrowdedLog(t, compacting())
	f.add(idempotent(9000, 0, 1, "key=value"))
	f.compactAll()
	f.kill()
	equal(t, "a retry is a duplicate", f.add(idempotent(9000, 0, 0, "key=value")).Duplicate, true)
}
