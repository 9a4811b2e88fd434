package engine

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

func TestTruncationKeepsTheDamagedOffsetsBelowIt(t *testing.T) {
	for _, offset := range []int64{8, 11, 12} {
		t.Run(fmt.Sprint(offset), func(t *testing.T) {
			f := newFixture(t, smallSegments(), replicated, unthrottled)
			f.fill(13)
			f.SetHighWatermark(5) // A follower's lags.
			f.ok(f.Sync(13))
			peer := f.copyAsPeer()
			f.edit(logFile(6, ".log"), func(data []byte) []byte { clear(data[filledSize:]); return data })
			f.scrub()
			if err := f.Truncate(offset); offset < 12 {
				f.fails(err, ErrCorruptLog)
				equal(t, "end", f.Bounds().End, 13)
			} else {
				f.ok(err)
				equal(t, "end", f.Bounds().End, 12)
			}
			f.kill()
			equal(t, "damage", f.damaged(), "7-11")
			f.ok(f.mendAll(peer))
			f.ok(f.Truncate(offset))
			equal(t, "records", int64(f.count()), offset)
		})
	}
}

func TestTruncationGetsPastDamageBelowTheStart(t *testing.T) {
	for _, c := range []struct{ start, offset int64 }{{15, 17}, {14, 17}, {15, 15}, {14, 14}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			f := newScrubFixture(t)
			f.edit(logFile(12, ".log"), flip(filledSize+70))
			f.scrub()
			f.ok(f.AdvanceStart(c.start))
			f.ok(f.Truncate(c.offset))
			equal(t, "end", f.Bounds().End, c.offset)
			f.fill(1)
			f.ok(f.engine.Checkpoint())
			f.kill()
			equal(t, "records", int64(f.count()), c.offset+1-c.start)
		})
	}
}

// failOpens has opens of a file fail for as long as the count that it returns is above zero.
func (f *fixture) failOpens(path string, err error, count int32) *atomic.Int32 {
	left := new(atomic.Int32)
	left.Store(count)
	f.disk.SetHook(func(op memfs.Op, at string) error {
		if (op == memfs.OpOpen || op == memfs.OpCreate) && at == path && left.Add(-1) >= 0 {
			return err
		}
		return nil
	})
	return left
}

func TestOneFailedOpenIsNoDamage(t *testing.T) {
	f := newScrubFixture(t)
	f.failOpens(logFile(6, ".log"), syscall.EIO, 1)
	f.scrub()
	equal(t, "damage", f.damaged(), "")
}

func TestDamageFromAnIOErrorIsCheckedAgainWithBackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newScrubFixture(t, scheduled)
		left := f.failOpens(logFile(6, ".log"), syscall.EIO, 50)
		time.Sleep(time.Hour)
		equal(t, "damage", f.damaged(), "6-11")
		equal(t, "fewer than 50 opens", left.Swap(0) > 0, true)
		time.Sleep(time.Hour)
		equal(t, "damage once the disk reads again", f.damaged(), "")
	})
}

// faultKinds lists those of the engine's faults.
func (f *fixture) faultKinds() string {
	var kinds []string
	for fault := range f.engine.Faults() {
		kinds = append(kinds, string(fault.Kind))
	}
	return fmt.Sprint(slices.Compact(kinds))
}

func TestAPartitionThatIsMovedAwayFailsAlone(t *testing.T) {
	for name, known := range map[string]bool{"sound": false, "being mended": true} {
		t.Run(name, func(t *testing.T) {
			f := newScrubFixture(t)
			peer := f.copyAsPeer()
			if known {
				harms["a record"].do(f)
				f.scrub()
			}
			f.engine.fs.Sweep()
			f.engine.fs.Sweep()
			f.ok(f.disk.Rename("/a/t-0", "/a/moved"))
			equal(t, "mending fails", f.mendAll(peer) != nil, known)
			f.engine.Scrub()
			for range 5 {
				f.dir.scrubbing.Step(context.Background())
			}
			f.ok(f.dir.check())
			equal(t, "faults", f.faultKinds(), "[abandoned]")
		})
	}
}

func TestAFailedSealIsTriedAgain(t *testing.T) {
	for _, shortage := range []error{syscall.EMFILE, syscall.ENOSPC} {
		t.Run(shortage.Error(), func(t *testing.T) {
			f := newFixture(t, smallSegments(), replicated, unthrottled)
			f.fill(4)
			f.SetHighWatermark(4)
			f.ok(f.Sync(4))
			f.ok(f.engine.Checkpoint())
			f.edit(logFile(0, ".log"), flip(filledSize+70))
			left := f.failOpens(logFile(4, ".log"), shortage, 1000)
			f.engine.Scrub()
			for range 5 {
				f.dir.scrubbing.Step(context.Background())
			}
			equal(t, "segments during the shortage", len(f.list()), 1)
			left.Store(0)
			f.ok(f.dir.publishDamage(context.Background(), time.Now()))
			equal(t, "segments", len(f.list()), 2)
			f.kill()
			equal(t, "damage after a crash", f.damaged(), "1-1")
		})
	}
}

func TestASegmentThatCannotBeScrubbedIsAFaultAndThePassGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newScrubFixture(t, scheduled)
		f.edit(logFile(12, ".log"), flip(70))
		left := f.failOpens(logFile(6, ".log"), syscall.EACCES, 1000)
		f.engine.Scrub()
		time.Sleep(time.Minute)
		equal(t, "a pass has ended", f.Scrubbed().IsZero(), false)
		equal(t, "faults", f.faultKinds(), "[damaged unscrubbed]")
		left.Store(0)
		time.Sleep(5 * time.Minute)
		equal(t, "faults once it can be read", f.faultKinds(), "[damaged]")
	})
}
