package engine

import (
	"bytes"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

func (f *fixture) setAside() {
	f.t.Helper()
	equal(f.t, "damaged", fmt.Sprint(f.engine.Damaged()), "[t-0]")
}

func (f *fixture) bytesOf(path string) []byte {
	f.t.Helper()
	data, err := vfs.ReadFile(f.disk, path)
	f.ok(err)
	return data
}

func TestSyncedOffsetsAtTheEndAreNotUsedAgain(t *testing.T) {
	size := len(plain("k000=value"))
	last := logFile(6, ".log")
	for name, harm := range map[string]func(*fixture){
		"a flipped bit in the last batch": func(f *fixture) { f.edit(last, flip(-1)) },
		"half of the last batch":          func(f *fixture) { f.edit(last, cutOff(30)) },
		"zeros for the last batches":      func(f *fixture) { f.edit(last, cutOff(2*size)); f.edit(last, pad(2*size)) },
		"whole batches gone":              func(f *fixture) { f.edit(last, cutOff(2*size)) },
		"the last segment gone":           func(f *fixture) { f.ok(f.disk.Remove(last)) },
		"every segment gone":              func(f *fixture) { f.ok(errors.Join(f.disk.Remove(last), f.disk.Remove(logFile(0, ".log")))) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, smallSegments())
			f.fill(10)
			f.ok(errors.Join(f.Sync(10), f.engine.Checkpoint()))
			f.kill(func() { harm(f) })
			f.setAside()
			f.logged("millrace log repair /a/t-0")
			f.restart()
			f.setAside()
			equal(t, "files of cut bytes", len(f.names("/a/t-0", "*.cut")), 0)
		})
	}
}

func TestASegmentThatEndsBelowTheRecoveryPointKeepsItsSuccessors(t *testing.T) {
	f := newFixture(t, smallSegments())
	f.fill(4)
	f.ok(errors.Join(f.Sync(4), f.engine.Checkpoint()))
	f.fill(6)
	f.kill(func() { f.edit(logFile(0, ".log"), cutOff(3*len(plain("k000=value")))) })
	f.setAside()
	equal(t, "segments", len(f.names("/a/t-0", "*.log")), 2)
}

func TestDecayInUnsyncedCommittedDataIsNotTakenForATornTail(t *testing.T) {
	size := len(plain("k000=value"))
	f := newFixture(t, DefaultConfig())
	f.fill(70)
	f.ok(f.engine.Checkpoint())
	crashed := f.disk.Kill()
	reopen := func(harm func([]byte) []byte) {
		f.disk = crashed
		f.kill(func() { f.edit(logFile(0, ".log"), harm) })
	}
	for i := range size { // Each byte of a batch, and batches at each place in a sector.
		at := i%65*size + i
		if 12 <= i && i < batch.MagicPosition {
			continue // Nothing covers the leader epoch.
		}
		reopen(flip(at))
		equal(t, fmt.Sprint("logs set aside for a flipped bit at byte ", at), len(f.engine.Damaged()), 1)
	}
	for _, from := range []int{5 * size, 512} {
		reopen(func(data []byte) []byte { clear(data[from:1024]); return data })
		equal(t, "end after a hole", f.Bounds().End, int64(from/size))
	}
}

func TestAWrongNumberInOneCheckpointCostsNothing(t *testing.T) {
	for _, file := range allCheckpoints {
		t.Run(file, func(t *testing.T) {
			f := newFixture(t, smallSegments())
			f.fill(10)
			f.restart(func() { f.ok(vfs.ReplaceFile(f.disk, "/a/"+file, []byte("0\n1\nt 0 90\n"))) })
			equal(t, "damaged logs", len(f.engine.Damaged()), 0)
			equal(t, "records", f.count(), 10)
			f.kill()
			equal(t, "bounds", f.Bounds(), Bounds{0, 10, 10, 10})
		})
	}
}

func TestACheckpointDuringAResetClaimsNothingThatAPowerCutCanUndo(t *testing.T) {
	f := newFixture(t, DefaultConfig())
	f.fill(3)
	f.disk.SetHook(func(op memfs.Op, path string) error {
		if op == memfs.OpSyncDir && path == "/a/t-0" && f.marks().RecoveryPoint == 100 {
			t.Error("the new start is published before its segment's name is durable")
		}
		return nil
	})
	f.ok(f.Reset(100))
	f.disk.SetHook(nil)
}

func TestALastSegmentThatVanishesAfterACleanStopIsMissed(t *testing.T) {
	f := newFixture(t, smallSegments())
	f.fill(10)
	f.restart(func() { f.ok(errors.Join(f.disk.Remove(logFile(6, ".log")), f.disk.Remove(logFile(10, ".snapshot")))) })
	f.setAside()
}

func TestTheRecoveryPointIsSavedWithTheHighWatermark(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, DefaultConfig(), func(o *Options) { sched.Choose(o, nil) })
		f.fill(3)
		f.ok(f.Sync(3))
		time.Sleep(6 * time.Second)
		f.kill(func() { f.edit(logFile(0, ".log"), flip(70)) })
		f.setAside()
	})
}

func TestACleanStopDoesNotVouchForALogThatWasSetAside(t *testing.T) {
	f := newFixture(t, smallSegments())
	f.fill(8)
	f.ok(errors.Join(f.Sync(8), f.engine.Checkpoint()))
	f.fill(2)
	f.kill(func() {
		f.ok(f.disk.Remove(logFile(6, ".snapshot"))) // So the first segment is replayed, and not recovered.
		f.edit(logFile(0, ".log"), flip(70))
		f.edit(logFile(6, ".log"), flip(-1))
	})
	f.setAside()
	f.restart(func() { f.edit(logFile(0, ".log"), flip(70)) })
	equal(t, "records below the torn tail", f.count(), 9)
}

func TestALogThatIsSetAsideKeepsItsIndexOfAborts(t *testing.T) {
	f := newFixture(t, DefaultConfig())
	data := transactional(1, 0, "k=v")
	f.add(data)
	f.add(marker(1, false))
	f.fill(1)
	f.restart()
	want := f.bytesOf(logFile(0, ".txnindex"))
	f.kill(func() { f.edit(logFile(0, ".log"), flip(len(data)+65)) })
	f.setAside()
	equal(t, "the index is as it was", bytes.Equal(f.bytesOf(logFile(0, ".txnindex")), want), true)
}

func TestAbortFlagsFollowTheIndexesOfAborts(t *testing.T) {
	config := compacting()
	config.DeleteRetention = 0
	f := newFixture(t, config)
	flags := func(want int) {
		t.Helper()
		equal(t, "flags", len(f.names("/a/t-0", "*.aborts")), want)
	}
	for sequence := range int32(3) {
		f.add(transactional(1, sequence, "k=aborted"))
		f.add(marker(1, false))
		f.rollNow()
	}
	flags(3)
	f.ok(f.Truncate(3))
	f.ok(f.Truncate(2))
	flags(2) // The segment that was emptied still has its file.

	f.restart(func() { f.ok(f.disk.Remove(logFile(0, ".aborts"))) }) // As Kafka would have left it.
	flags(2)
	f.fill(1)
	f.compactAll()
	flags(1)
	f.kill(func() { f.ok(f.disk.Remove(logFile(0, ".txnindex"))) })
	equal(t, "committed", f.contents(ReadCommitted), "2:k002=value")
	f.logged(".txnindex: it is missing")

	f.ok(f.AdvanceStart(f.end))
	f.retain()
	flags(0)
}

func TestLeaderEpochsThatAreLostWithTheIndexesAreRebuilt(t *testing.T) {
	f := newFixture(t, DefaultConfig())
	f.fill(2)
	f.ok(f.BeginEpoch(3))
	f.fill(2)
	f.restart(func() {
		f.ok(errors.Join(f.disk.Remove(logFile(0, ".index")), f.disk.Remove("/a/t-0/leader-epoch-checkpoint")))
	})
	equal(t, "epochs", [2]int32{f.EpochAt(1), f.EpochAt(2)}, [2]int32{0, 3})
}
