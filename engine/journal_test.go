package engine

import (
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

// keepsWhatItShows cuts the power in many ways, and wants everything below the high watermark each time.
func (f *fixture) keepsWhatItShows(want int64) {
	f.t.Helper()
	equal(f.t, "the high watermark", f.Bounds().HighWatermark, want)
	var images []*memfs.FS
	for seed := range uint64(20) {
		images = append(images, f.disk.PowerCut(rand.New(rand.NewPCG(seed, 1))))
	}
	for _, image := range images {
		f.ok(f.engine.Close())
		f.disk = image
		f.open()
		equal(f.t, "the end after a power cut", f.Bounds().End, want)
	}
}

// failJournalAndFallback runs out of descriptors for a moment, so that neither the journal nor the segments get an append.
func failJournalAndFallback(t *testing.T) *fixture {
	t.Helper()
	f := newFixture(t, durableConfig())
	other := f.create(Partition{Topic: "t", Index: 1})
	f.commit(f.Log, "a=1")
	f.commit(other, "a=1")
	f.add(plain("b=" + strings.Repeat("x", 3000)))
	_, err := other.Append(plain("b=2"), AppendOptions{})
	f.ok(err)
	other.appendMu.Lock()
	f.ok(other.roll(other.end))
	other.appendMu.Unlock()
	for range 3 { // The cache gives up its descriptors, as it does under pressure.
		f.engine.fs.Sweep()
	}
	f.disk.SetHook(func(op memfs.Op, _ string) error {
		if op == memfs.OpOpen || op == memfs.OpCreate || op == memfs.OpSyncDir {
			return syscall.EMFILE
		}
		return nil
	})
	f.StartSync()
	synctest.Wait()
	f.disk.SetHook(nil)
	return f
}

func TestALaterEntryDoesNotVouchForOneThatWasNeverWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := failJournalAndFallback(t)
		f.add(plain("c=3"))
		f.StartSync()
		synctest.Wait()
		f.keepsWhatItShows(3)
	})
}

func TestASyncThatFoundNoDescriptorIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := failJournalAndFallback(t)
		f.ok(f.dir.flushDue(t.Context(), time.Now()))
		synctest.Wait()
		f.keepsWhatItShows(2)
	})
}

func TestACheckpointCoversAnAppendThatHasYetToMoveTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, durableConfig())
		f.commit(f.Log, "a=1")
		b := plain("b=2")
		b.SetBaseOffset(1)
		f.ok(f.active().Append([][]byte{b}, 100))
		equal(t, "journaled", f.addToJournal([][]byte{b}, int64(len(b)), f.active(), f.config.Load()), true)
		f.dir.journal.Wait()
		f.dir.journal.Checkpoint()
		synctest.Wait()
		equal(t, "synced", f.local.Flusher.Synced(), 2)
	})
}

func TestAppendsGoOnDuringTheSyncsOfCompactionAndRetention(t *testing.T) {
	config := durableConfig()
	config.Compact = true
	f := newFixture(t, config)
	for i := range 3 {
		if i > 0 {
			f.rollNow()
		}
		f.commit(f.Log, "a=1")
		f.commit(f.Log, "a=2")
	}
	f.ok(f.AdvanceStart(2))
	var syncs, underLock atomic.Int64
	f.disk.SetHook(func(op memfs.Op, _ string) error {
		if op != memfs.OpSync && op != memfs.OpSyncDir {
			return nil
		}
		syncs.Add(1)
		if f.appendMu.TryLock() {
			f.appendMu.Unlock()
		} else {
			underLock.Add(1)
		}
		return nil
	})
	f.retain()
	f.clean()
	f.disk.SetHook(nil)
	equal(t, "records", f.contents(ReadToEnd), "3:a=2 4:a=1 5:a=2")
	equal(t, "there were syncs", syncs.Load() > 0, true)
	equal(t, "syncs that held up appends", underLock.Load(), 0)
}

func TestAStartThatFindsNoRoomIsNotTakenForSaved(t *testing.T) {
	f := newFixture(t, durableConfig())
	f.commit(f.Log, "a=1")
	f.ok(f.AdvanceStart(1))
	f.disk.SetHook(func(op memfs.Op, _ string) error {
		if op == memfs.OpWrite {
			return syscall.ENOSPC
		}
		return nil
	})
	f.fails(f.SaveStart(), ErrDiskFull)
	f.disk.SetHook(nil)
	f.ok(f.SaveStart())
	f.cutPower()
	equal(t, "the start", f.Bounds().Start, 1)
}
