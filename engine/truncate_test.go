package engine

import (
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

// A checkpoint lists every log, so one per truncation would make a change of leaders quadratic.
func TestOnlyATruncationOfCheckpointedOffsetsWritesCheckpoints(t *testing.T) {
	f := newFixture(t, DefaultConfig(), replicated)
	f.fill(5)
	f.AdvanceHighWatermark(5)
	f.ok(errors.Join(f.Sync(5), f.engine.Checkpoint()))
	f.fill(5)
	f.AdvanceHighWatermark(6)
	written := f.countCalls(memfs.OpCreate, "-offset-checkpoint.tmp")
	f.ok(f.Truncate(7))
	equal(t, "checkpoints written above their claims", written.Load(), 0)
	f.ok(f.Truncate(3))
	equal(t, "checkpoints written below them", written.Load(), 2)
	f.ok(f.Reset(100))
	written.Store(0)
	f.ok(f.Reset(200))
	equal(t, "checkpoints written to start an empty log", written.Load(), 0)
	f.disk = f.disk.PowerCut(rand.New(rand.NewPCG(1, 1)))
	f.restart()
	equal(t, "bounds", f.Bounds(), Bounds{200, 200, 200, 200})
}

func TestATruncationHealsTheIndexThatItGoesBy(t *testing.T) {
	config := DefaultConfig()
	config.IndexIntervalBytes = 100
	f := newFixture(t, config)
	f.fill(40)
	f.restart(func() { f.edit(logFile(0, ".index"), flip(5*8+7)) })
	f.ok(f.Truncate(13))
	equal(t, "records", f.count(), 13)
}
