package engine

import (
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

// These tests are of work that meets a log while it is being deleted, moved or trimmed.

func TestClearingTheShortfallOfALogThatHasGoneFailsNoDirectory(t *testing.T) {
	for _, how := range []string{"moved", "deleted"} {
		t.Run(how, func(t *testing.T) {
			f := newFixture(t, durableConfig(), replicated, twoDirs)
			f.ok(f.MarkReplaced())
			if how == "moved" {
				_, err := f.engine.CreateFuture(testPartition, "/b")
				f.ok(err)
				_, err = f.engine.PromoteFuture(testPartition)
				f.ok(err)
			} else {
				f.ok(f.engine.Delete(testPartition))
			}
			f.fails(f.ClearShortfall(), ErrClosed)
			f.ok(f.dir.check())
		})
	}
}

func TestALogKeepsItsEntriesUntilItIsRenamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, durableConfig(), replicated)
		f.ok(f.engine.ForgetUncleanStop())
		for range 5 {
			f.commit(f.Log, "a=1")
		}
		var images []*memfs.FS
		f.disk.SetHook(func(op memfs.Op, p string) error {
			if op == memfs.OpRename && strings.Contains(p, "t-0") && images == nil {
				f.dir.journal.Checkpoint()
				synctest.Wait()
				for seed := range uint64(10) {
					images = append(images, f.disk.PowerCut(rand.New(rand.NewPCG(seed, 1))))
				}
			}
			return nil
		})
		f.ok(f.engine.Delete(testPartition))
		for _, image := range images {
			f.ok(f.engine.Close())
			f.disk = image
			f.open()
			if f.Log != nil && f.Bounds().End != 5 {
				t.Fatalf("came back with %d of 5 records, unclean %v", f.Bounds().End, f.engine.StoppedUncleanly())
			}
		}
	})
}

// noDescriptorForDir fails as the real SyncDir does when it cannot open the directory.
type noDescriptorForDir struct {
	vfs.FS
	dir atomic.Value
}

func (n *noDescriptorForDir) SyncDir(path string) error {
	if n.dir.Load() == path {
		return syscall.EMFILE
	}
	return n.FS.SyncDir(path)
}

func openShortOfDescriptors(t *testing.T) (*fixture, *noDescriptorForDir) {
	t.Helper()
	f := &fixture{t: t, disk: memfs.New()}
	fsys := &noDescriptorForDir{FS: f.disk}
	opts := manualOptions(fsys, durableConfig(), "/a", "/b")
	opts.Replicated = true
	e, err := Open(t.Context(), opts)
	f.ok(err)
	t.Cleanup(func() { _ = e.Close() })
	f.engine = e
	f.Log = f.create(testPartition)
	return f, fsys
}

func TestNoDescriptorAtTheEndOfAMoveFailsNoDirectory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, fsys := openShortOfDescriptors(t)
		future, err := f.engine.CreateFuture(testPartition, "/b")
		f.ok(err)
		for range 3 {
			b := plain("a=1")
			f.add(b)
			f.ok(f.Sync(f.Bounds().End))
			_, err = future.Replica().Replicate(b, 9)
			f.ok(err)
		}
		fsys.dir.Store("/a")
		_, _ = f.engine.PromoteFuture(testPartition) // It may fail.
		fsys.dir.Store("")
		f.ok(f.dir.check())
		f.dir.journal.Checkpoint()
		synctest.Wait()
		f.ok(f.dir.check())
	})
}

func TestNoFlushPutsBackTheEpochFileThatRetentionHasRemoved(t *testing.T) {
	f := newFixture(t, durableConfig())
	for range 2 {
		f.commit(f.Log, "a=1")
		f.rollNow()
	}
	f.commit(f.Log, "a=1")
	f.ok(f.AdvanceStart(2))
	var wg sync.WaitGroup
	f.appendMu.Lock() // An append that rolls, in a new epoch.
	marks := f.marks()
	wg.Go(func() { _ = f.dropBelow(marks, false) }) // The checkpoint found no room.
	time.Sleep(20 * time.Millisecond)
	f.local.Epochs.Assign(1, f.end)
	f.ok(f.roll(f.end))
	f.disk.SetHook(func(op memfs.Op, p string) error {
		if op == memfs.OpSync && strings.Contains(p, "leader-epoch") {
			time.Sleep(60 * time.Millisecond)
		}
		return nil
	})
	wg.Go(func() { _ = f.flushRolled() })
	time.Sleep(20 * time.Millisecond)
	f.appendMu.Unlock()
	wg.Wait()
	f.cutPower()
	equal(t, "incomplete", f.incomplete, false)
}

func TestALogThatHasCaughtUpIsSyncedBeforeItLosesItsMark(t *testing.T) {
	f := newFixture(t, DefaultConfig(), replicated)
	f.ok(f.MarkReplaced())
	f.fill(3)
	f.ok(f.ClearShortfall())
	equal(t, "durable", f.Durable(), 3)

	fresh, err := f.engine.StartOver(testPartition)
	f.ok(err)
	f.Log = fresh
	f.fill(2)
	f.ok(f.engine.DropSuperseded(testPartition))
	equal(t, "durable in the new copy", f.Durable(), 2)
}
