package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

// shortage is an error that passes, and the calls that meet it.
type shortage struct {
	err   error
	calls []memfs.Op
}

var shortages = map[string]shortage{
	"descriptors": {syscall.EMFILE, []memfs.Op{memfs.OpOpen, memfs.OpCreate, memfs.OpSyncDir}},
	"space":       {syscall.ENOSPC, []memfs.Op{memfs.OpCreate, memfs.OpWrite, memfs.OpMkdir, memfs.OpRename}},
}

// beginAt lets n such calls through and fails all later ones. The result tells the first that failed, if any.
func (s shortage) beginAt(disk *memfs.FS, n int) (first func() string) {
	var mu sync.Mutex
	var at string
	disk.SetHook(func(op memfs.Op, path string) error {
		mu.Lock()
		defer mu.Unlock()
		listing := op == memfs.OpRead && strings.HasSuffix(path, "-0") && slices.Contains(s.calls, memfs.OpOpen)
		if !listing && !slices.Contains(s.calls, op) {
			return nil
		}
		n--
		if n == -1 {
			at = fmt.Sprint(op, " ", path)
		}
		if n < 0 {
			return s.err
		}
		return nil
	})
	return func() string {
		mu.Lock()
		defer mu.Unlock()
		return at
	}
}

// interruptible has the changes that take several calls. Each may be asked for again after an error.
var interruptible = map[string]func(*fixture) error{
	"compaction": func(f *fixture) error {
		f.clean()
		return f.CompactionError()
	},
	"truncation": func(f *fixture) error { return f.Truncate(4) },
	"reset":      func(f *fixture) error { return f.Reset(100) },
	"retention": func(f *fixture) error {
		return errors.Join(f.AdvanceStart(8), f.dir.enforceRetention(context.Background(), time.Now()))
	},
	"creation": func(f *fixture) error {
		f.engine.PreferDir(Partition{Topic: "new"}, "/a")
		_, err := f.engine.Create(Partition{Topic: "new"}, testTopicID)
		return err
	},
	"move": func(f *fixture) error {
		future, err := f.engine.CreateFuture(testPartition, "/b")
		if err == nil {
			err = copyLog(future, f.Log)
		}
		if err == nil {
			future, err = f.engine.PromoteFuture(testPartition)
		}
		if err == nil {
			f.Log = future
		}
		return err
	},
}

// newInterruptibleFixture has several segments, aborts, a resume point and entries in the journal.
func newInterruptibleFixture(t *testing.T) *fixture {
	t.Helper()
	config := compacting()
	config.Durable, config.IndexIntervalBytes = true, 1
	f := newFixture(t, config, twoDirs)
	for i := range 4 {
		f.add(plain(fmt.Sprint("shared=", i)))
		f.add(transactional(1, int32(i), "aborted=x"))
		f.add(marker(1, false))
		f.rollNow()
	}
	for range 2 {
		f.fill(1)
		f.ok(f.Sync(f.Bounds().End))
	}
	f.ok(errors.Join(f.saveResumePoint(), f.engine.Checkpoint()))
	return f
}

func (f *fixture) finishInterrupted() {
	for _, d := range f.engine.dirs {
		f.ok(d.finishInterrupted(context.Background(), time.Now()))
	}
	synctest.Wait()
}

// outcome is what must not depend on whether a change was interrupted.
func (f *fixture) outcome() string {
	f.t.Helper()
	return fmt.Sprint(f.Dir(), f.Bounds(), f.contents(ReadCommitted), f.names(f.local.Segments.Dir(), "*.log"),
		f.names(f.local.Segments.Dir(), "*.swap"), len(f.engine.Logs()))
}

// runInterrupted returns the state after a change that met a shortage at its nth call, and that call.
func runInterrupted(t *testing.T, change func(*fixture) error, s shortage, n int) (state, at string) {
	t.Helper()
	f := newInterruptibleFixture(t)
	first := s.beginAt(f.disk, n)
	defer func() {
		if t.Failed() {
			t.Logf("the shortage began at call %d, %s", n, first())
		}
	}()
	err := change(f)
	f.finishInterrupted()
	f.disk.SetHook(nil)
	if err != nil && !IsShortage(err) {
		t.Fatalf("the error does not say that it will pass: %v", err)
	}
	f.finishInterrupted()
	f.contents(ReadCommitted)
	if err != nil {
		time.Sleep(time.Minute) // The cleaner's pause.
		f.ok(change(f))
	}
	f.add(plain("after=wards"))
	f.ok(errors.Join(f.Sync(f.Bounds().End), f.engine.Checkpoint()))
	state, records := f.outcome(), f.contents(ReadCommitted)

	f.disk = f.disk.PowerCut(rand.New(rand.NewPCG(uint64(n), 0)))
	f.restart()
	equal(t, "damaged logs", len(f.engine.Damaged()), 0)
	equal(t, "records after a power cut", f.contents(ReadCommitted), records)
	return state, first()
}

func TestAShortageAtAnyCallCostsNoLog(t *testing.T) {
	for changeName, change := range interruptible {
		for shortageName, s := range shortages {
			t.Run(changeName+" without "+shortageName, func(t *testing.T) {
				var want, got, at string
				synctest.Test(t, func(t *testing.T) { want, _ = runInterrupted(t, change, shortage{}, 0) })
				for n := 0; n == 0 || at != ""; n++ {
					synctest.Test(t, func(t *testing.T) { got, at = runInterrupted(t, change, s, n) })
					equal(t, "after a shortage from "+at, got, want)
				}
			})
		}
	}
}

func TestLeavingDurabilityNeedsNoDescriptor(t *testing.T) {
	config := DefaultConfig()
	config.Durable = true
	f := newFixture(t, config, replicated)
	shortages["descriptors"].beginAt(f.disk, 0)
	f.SetConfig(DefaultConfig())
	f.ok(f.check())
	equal(t, "promises", len(f.names("/a", logdir.DurableFile)), 0)
}
