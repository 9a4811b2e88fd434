package engine

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

var seedFactor = flag.Uint64("seeds", 1, "run this many times the usual number of random histories")

// fewerIfShort is for the run under the race detector, where a history takes twenty times as long.
func fewerIfShort(seeds uint64) uint64 {
	if testing.Short() {
		return (seeds + 7) / 8
	}
	return seeds
}

// eachSeed returns the first error of the histories numbered below n.
func eachSeed(t *testing.T, n uint64, run func(seed uint64) error) (err error) {
	t.Helper()
	for seed := uint64(0); seed < n**seedFactor && err == nil; seed++ {
		synctest.Test(t, func(*testing.T) {
			if err = run(seed); err != nil {
				err = fmt.Errorf("seed %d: %w", seed, err)
			}
		})
	}
	return err
}

// plantedBug is a disk hook that makes the engine seem to have left out a call.
type plantedBug func(op memfs.Op, path string) error

func dropping(dropped memfs.Op, suffix string) plantedBug {
	return func(op memfs.Op, path string) error {
		if op == dropped && strings.HasSuffix(path, suffix) {
			return memfs.ErrSkip
		}
		return nil
	}
}

func noBug(memfs.Op, string) error { return nil }

// runModel compares the log with the model after every step, and now and then goes on from a crash.
func runModel(seed uint64, bug plantedBug) error {
	h := newHistory(seed, memfs.New())
	defer h.close()
	h.disk.SetHook(bug)
	for range 120 {
		err := h.run(h.next())
		if err == nil && h.rng.IntN(25) == 0 {
			err = h.crash(bug)
		}
		if err == nil {
			exact := h.model
			exact.promised = h.end
			err = exact.compare(h.log, h.maxBytes)
		}
		if err == nil && h.log.Bounds().Start != h.start {
			err = fmt.Errorf("the log starts at %d, want %d", h.log.Bounds().Start, h.start)
		}
		if err != nil {
			return h.explain(err)
		}
	}
	return nil
}

func (h *history) crash(bug plantedBug) error {
	expected := h.model
	if h.rng.IntN(2) == 0 {
		h.trace, h.disk = append(h.trace, "power cut"), h.disk.PowerCut(h.rng)
	} else {
		h.trace, h.disk, expected.promised = append(h.trace, "kill"), h.disk.Kill(), h.end
	}
	h.close()
	h.disk.SetHook(bug)
	if err := h.open(); err != nil {
		return err
	}
	if err := expected.compare(h.log, h.maxBytes); err != nil {
		return err
	}
	bounds := h.log.Bounds()
	if bounds.Start == bounds.End {
		return h.reset()
	}
	h.model = h.upTo(bounds.End)
	h.start = bounds.Start
	return nil
}

func TestRandomHistoriesMatchTheModel(t *testing.T) {
	if err := eachSeed(t, fewerIfShort(30), func(seed uint64) error { return runModel(seed, noBug) }); err != nil {
		t.Fatal(err)
	}
}

func TestModelCatchesPlantedBugs(t *testing.T) {
	for name, bug := range map[string]plantedBug{
		"a truncation that leaves the bytes": dropping(memfs.OpTruncate, ".log"),
		"a stale snapshot left in place":     dropping(memfs.OpRemove, ".snapshot"),
		"a dropped fsync":                    dropping(memfs.OpSync, ".log"),
	} {
		if eachSeed(t, 100, func(seed uint64) error { return runModel(seed, bug) }) == nil {
			t.Errorf("%s went unnoticed", name)
		}
	}
}

// outcomes are the states in which a crash during one step may leave the log.
type outcomes []model

func outcomesOf(s step, before, after model, killed bool) outcomes {
	if killed {
		before.promised = before.end
	}
	if s.destroys {
		before.doomed, before.promised, after.promised = true, 0, 0
		return outcomes{before, after, {}}
	}
	either := after
	if before.end > after.end {
		either = before
	}
	either.start, either.promised = max(before.start, after.start), min(before.promised, after.end)
	either.compactedTo = max(before.compactedTo, after.compactedTo)
	return outcomes{either}
}

// verify recovers from a crashed disk, and returns what a second crash during that might leave.
func (o outcomes) verify(h *history, disk *memfs.FS, rng *rand.Rand) (again []*memfs.FS, err error) {
	var mu sync.Mutex
	if rng != nil {
		disk.SetHook(func(op memfs.Op, _ string) error {
			mu.Lock()
			defer mu.Unlock()
			if op.Changes() && rng.IntN(4) == 0 {
				again = append(again, disk.PowerCut(rng))
			}
			return nil
		})
	}
	opts := h.opts
	opts.fs = disk
	e, err := Open(context.Background(), opts)
	if err != nil {
		return nil, err
	}
	disk.SetHook(nil)
	defer func() { err = errors.Join(err, e.Close()) }()
	if len(e.liveDirs()) < len(e.dirs) {
		return nil, errors.Join(e.dirs[0].check(), e.dirs[1].check())
	}
	l, err := e.Create(testPartition, TopicID{})
	if err != nil {
		return nil, err
	}
	var errs []error
	for _, m := range o {
		if errs = append(errs, m.compare(l, h.maxBytes)); errs[len(errs)-1] == nil {
			return again, nil
		}
	}
	return nil, errors.Join(errs...)
}

type crashImage struct {
	disk   *memfs.FS
	killed bool
	at     string
}

// runCrashes cuts the power before every call that changes the disk, and kills the process before some.
func runCrashes(seed uint64, bug plantedBug) error {
	h := newHistory(seed, memfs.New())
	defer h.close()
	rng := rand.New(rand.NewPCG(seed, 1))
	var mu sync.Mutex
	var images []crashImage
	capture := func(at string) {
		mu.Lock()
		defer mu.Unlock()
		if images = append(images, crashImage{h.disk.PowerCut(rng), false, at}); rng.IntN(4) == 0 {
			images = append(images, crashImage{h.disk.Kill(), true, at})
		}
	}
	h.disk.SetHook(func(op memfs.Op, path string) error {
		if op.Changes() {
			capture(fmt.Sprint(op, " ", path))
		}
		return bug(op, path)
	})
	defer h.disk.SetHook(nil)
	for range 60 {
		s, before := h.next(), h.model
		images = nil
		if err := h.run(s); err != nil {
			return h.explain(err)
		}
		for _, image := range images {
			if err := image.verify(h, s, before, rng); err != nil {
				return h.explain(fmt.Errorf("crash (kill: %v) before %s: %w", image.killed, image.at, err))
			}
		}
		if _, err := (outcomes{h.model}).verify(h, h.disk.PowerCut(rng), nil); err != nil {
			return h.explain(fmt.Errorf("power cut after the step: %w", err))
		}
	}
	return nil
}

func (c crashImage) verify(h *history, s step, before model, rng *rand.Rand) error {
	if rng.IntN(8) != 0 && (!c.killed || rng.IntN(3) != 0) {
		rng = nil
	}
	again, err := outcomesOf(s, before, h.model, c.killed).verify(h, c.disk, rng)
	for _, disk := range again {
		if err == nil {
			if _, err = outcomesOf(s, before, h.model, false).verify(h, disk, nil); err != nil {
				err = fmt.Errorf("second crash, during recovery: %w", err)
			}
		}
	}
	return err
}

func TestCrashAtEveryCall(t *testing.T) {
	if err := eachSeed(t, fewerIfShort(8), func(seed uint64) error { return runCrashes(seed, noBug) }); err != nil {
		t.Fatal(err)
	}
}

func TestCrashTestCatchesPlantedBugs(t *testing.T) {
	for name, bug := range map[string]plantedBug{
		"no fsync of batches":                   dropping(memfs.OpSync, ".log"),
		"no fsync of the topic id":              dropping(memfs.OpSync, "partition.metadata"),
		"no fsync of compaction's output":       dropping(memfs.OpSync, ".log.cleaned"),
		"an ack before the journal is synced":   dropping(memfs.OpSync, "millrace-journal-0"),
		"a replay of what was truncated":        dropping(memfs.OpRemove, ".journal.deleted"),
		"no fsync of the partition's directory": dropping(memfs.OpSyncDir, "t-0"),
	} {
		if eachSeed(t, 100, func(seed uint64) error { return runCrashes(seed, bug) }) == nil {
			t.Errorf("%s went unnoticed", name)
		}
	}
}

// crashesDuring returns what crash gives before each call of work that changes the disk, and closes the engine.
func (f *fixture) crashesDuring(work func(), crash func() []*memfs.FS) (left []*memfs.FS) {
	f.disk.SetHook(func(op memfs.Op, _ string) error {
		if op.Changes() {
			left = append(left, crash()...)
		}
		return nil
	})
	work()
	f.disk.SetHook(nil)
	f.ok(f.engine.Close())
	return left
}

// killThenCutPower kills work at each call, cuts the power at each call of the recovery, and checks what is left.
// The random histories seldom meet such a pair, in which recovery sees names that are not on disk.
func (f *fixture) killThenCutPower(work, check func()) {
	rng := rand.New(rand.NewPCG(1, 1))
	kill := func() []*memfs.FS { return []*memfs.FS{f.disk.Kill()} }
	cuts := func() []*memfs.FS {
		return []*memfs.FS{f.disk.PowerCut(rng), f.disk.PowerCut(rng), f.disk.PowerCut(rng)}
	}
	for _, f.disk = range f.crashesDuring(work, kill) {
		for _, f.disk = range f.crashesDuring(f.open, cuts) {
			f.open()
			equal(f.t, "damaged logs", len(f.engine.Damaged()), 0)
			check()
			f.ok(f.engine.Close())
		}
	}
}

func TestAKilledCompactionAndThenAPowerCut(t *testing.T) {
	f := newFixture(t, compacting())
	for range 3 {
		f.fill(2)
		f.rollNow()
	}
	f.ok(errors.Join(f.flushRolled(), f.engine.Checkpoint()))
	want := f.contents(ReadToEnd)
	f.killThenCutPower(f.clean, func() { equal(t, "records", f.contents(ReadToEnd), want) })
}

func TestALogWhoseRecordsWereAllDeletedKeepsItsEpochThroughAPowerCut(t *testing.T) {
	f := newFixture(t, DefaultConfig(), replicated)
	f.ok(f.BeginEpoch(6))
	f.fill(3)
	f.AdvanceHighWatermark(3)
	f.ok(f.AdvanceStart(3))
	f.retain()
	f.restart()
	equal(t, "first segment", f.list()[0].Base(), 3)
	f.fill(1) // for the cut to take, or tear
	var cuts []*memfs.FS
	for seed := range uint64(20) {
		cuts = append(cuts, f.disk.PowerCut(rand.New(rand.NewPCG(seed, 1))))
	}
	for _, f.disk = range cuts {
		f.restart()
		equal(t, "epoch", f.EpochAt(3), 6)
	}
}

func TestAKilledResetAndThenAPowerCut(t *testing.T) {
	f := newFixture(t, DefaultConfig())
	f.fill(1)
	f.ok(f.Truncate(0))
	f.killThenCutPower(func() { f.ok(f.Reset(100)) }, func() { equal(t, "end", f.Bounds().End%100, 0) })
}

// runFault fails the nth call that changes the disk, and reports whether the history had that many.
func runFault(seed uint64, n int, fault error) (reached bool, err error) {
	h := newHistory(seed, memfs.New())
	defer h.close()
	var mu sync.Mutex
	var at string
	h.disk.SetHook(func(op memfs.Op, path string) error {
		mu.Lock()
		defer mu.Unlock()
		if !op.Changes() {
			return nil
		}
		if n--; n != -1 {
			return nil
		}
		at = fmt.Sprint(op, " ", path)
		return fault
	})
	possible := outcomes{{}}
	for range 30 {
		s, before := h.next(), h.model
		if err := h.run(s); err != nil {
			if at == "" {
				return true, h.explain(err)
			}
			possible = outcomesOf(s, before, h.model, false)
			break
		}
		possible = outcomes{h.model}
	}
	if reached = at != ""; !reached {
		return false, nil
	}
	cut := h.disk.PowerCut(h.rng)
	h.close() // A stop after a failure must not vouch for more than is there.
	for _, disk := range []*memfs.FS{cut, h.disk.PowerCut(h.rng)} {
		if _, err := possible.verify(h, disk, nil); err != nil {
			return true, h.explain(fmt.Errorf("%w from %s: %w", fault, at, err))
		}
	}
	return true, nil
}

func TestFailureOfEveryCall(t *testing.T) {
	faults := []error{syscall.EIO, syscall.ENOSPC, syscall.EMFILE}
	err := eachSeed(t, fewerIfShort(3), func(seed uint64) error {
		for n := 0; ; n++ {
			if reached, err := runFault(seed, n, faults[(n+int(seed))%len(faults)]); !reached || err != nil {
				return err
			}
		}
	})
	if err != nil {
		t.Fatal(err)
	}
}
