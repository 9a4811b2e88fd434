package engine

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// A directory is stalled while a call into it has not returned for Options.StallTimeout. That is no failure.
// No call can be taken back, so each goes on waiting, with its locks, and finishes once the disk answers.
// Whoever must not wait that long runs its work with unlessStalled, and leaves it behind.

const (
	// A directory's calls are looked at this often in each Options.StallTimeout, and at least once a second.
	looksPerTimeout = 10
	// stallPollInterval is how soon those who wait for a directory notice that it has stalled.
	stallPollInterval = 50 * time.Millisecond
)

// Stall is one period, present or to come, in which a directory does not answer.
type Stall struct {
	dir          *directory
	begun, ended chan struct{}
}

// NextStall returns the stall that one of Options.Dirs is in, or else its next.
func (e *Engine) NextStall(dir string) *Stall {
	w := &e.dirAt(dir).stall
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.next
}

// Begun is closed when the directory has stalled.
func (s *Stall) Begun() <-chan struct{} { return s.begun }

// Ended is closed when the disk answers again, and all that UnlessStalled has left behind is done.
func (s *Stall) Ended() <-chan struct{} { return s.ended }

// Affects reports whether work on a partition may have to wait for the directory.
func (s *Stall) Affects(p Partition) bool { return s.dir.concerns(p) }

// stallWatch is the state of a directory's stalls.
type stallWatch struct {
	calls *vfs.Watch
	// length is how long the stall has lasted, in nanoseconds, or 0. It leaves and reaches 0 under mu.
	length atomic.Int64

	mu         sync.Mutex // A leaf.
	next       *Stall
	leftBehind []<-chan struct{} // Each is closed when some work that unlessStalled has given up on is done.
}

func newStall(d *directory) *Stall {
	return &Stall{dir: d, begun: make(chan struct{}), ended: make(chan struct{})}
}

func (d *directory) stalledFor() time.Duration { return time.Duration(d.stall.length.Load()) }

func (d *directory) isStalled() bool { return d.stalledFor() > 0 }

func (d *directory) stallError() error { return fmt.Errorf("%w: %s", ErrStalled, d.path) }

// watchedDisk has the calls into each directory counted, if stalls are to be noticed.
func watchedDisk(opts *Options) (vfs.FS, map[string]*vfs.Watch) {
	if opts.StallTimeout <= 0 {
		return opts.fs, nil
	}
	watches := map[string]*vfs.Watch{}
	for _, path := range opts.Dirs {
		watches[path] = new(vfs.Watch)
	}
	return vfs.Watched(opts.fs, watches), watches
}

// watchStalls goes on until the returned function is called.
func (e *Engine) watchStalls() (stop func()) {
	if e.opts.StallTimeout <= 0 {
		return func() {}
	}
	stopWatching := e.inEachDir((*directory).watchCalls)
	stopProbing := e.inEachDir((*directory).keepProbing)
	return func() {
		stopProbing() // First, as only the watcher can end the wait for a probe.
		stopWatching()
	}
}

// inEachDir runs a goroutine for each directory, until stop is called.
func (e *Engine) inEachDir(run func(*directory, context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for _, d := range e.dirs {
		running.Go(func() { run(d, ctx) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}

// watchCalls counts its own looks and reads no clock, so neither a pause of the process nor a jump in time is a stall.
func (d *directory) watchCalls(ctx context.Context) {
	timeout := d.engine.opts.StallTimeout
	interval := min(max(timeout/looksPerTimeout, time.Millisecond), time.Second)
	var waited time.Duration
	for sched.Sleep(ctx, interval) == nil {
		switch {
		case !d.stall.calls.Advance():
			waited += interval
		case waited > 0: // The calls of the other group may be as old.
			waited = 0
		case d.isStalled():
			d.endStall()
		}
		if d.isStalled() {
			d.stall.length.Add(int64(interval))
		} else if waited >= timeout {
			d.beginStall(waited)
		}
	}
}

func (d *directory) beginStall(waited time.Duration) {
	d.logger.Error("a log directory is stalled; its partitions are not served until the disk answers", "waited", waited)
	w := &d.stall
	w.mu.Lock()
	defer w.mu.Unlock()
	w.length.Store(int64(waited))
	close(w.next.begun)
}

func (d *directory) endStall() {
	w := &d.stall
	w.mu.Lock()
	defer w.mu.Unlock()
	w.leftBehind = slices.DeleteFunc(w.leftBehind, sched.IsClosed)
	if len(w.leftBehind) > 0 {
		return
	}
	d.logger.Info("a log directory answers again", "after", d.stalledFor())
	w.length.Store(0)
	close(w.next.ended)
	w.next = newStall(d)
}

// keepProbing makes calls where there would be none: into an idle directory, or one that only sendfile waits for.
// It has a goroutine of its own, as the scheduler's workers may all be waiting for another disk.
func (d *directory) keepProbing(ctx context.Context) {
	for sched.Sleep(ctx, d.engine.opts.StallTimeout/2) == nil && d.check() == nil {
		_ = d.unlessStalled(ctx, func(context.Context) error { return d.probe() }) // Any answer will do.
	}
}

// probe writes to the lock file, whose contents mean nothing.
func (d *directory) probe() error {
	return vfs.With(d.fs, d.file(logdir.LockFile), os.O_WRONLY, func(f vfs.File) error {
		return f.WriteSyncedAt([][]byte{{'\n'}}, 0)
	})
}

// UnlessStalled runs work on a partition, but fails with ErrStalled rather than wait for a stalled directory.
// Work that has begun by then goes on by itself, and is done before the stall ends.
// So after an error, the caller must not touch what work writes to.
func (e *Engine) UnlessStalled(p Partition, work func() error) error {
	needs := func(d *directory) bool { return d.concerns(p) }
	return e.unlessStalled(context.Background(), needs, func(context.Context) error { return work() })
}

// unlessStalled is for work that needs only this directory.
func (d *directory) unlessStalled(ctx context.Context, work func(context.Context) error) error {
	return d.engine.unlessStalled(ctx, func(other *directory) bool { return other == d }, work)
}

func anyDir(*directory) bool { return true }

// unlessStalled ends the context of work that it leaves behind.
func (e *Engine) unlessStalled(ctx context.Context, needs func(*directory) bool, work func(context.Context) error) error {
	if e.opts.StallTimeout <= 0 {
		return work(ctx)
	}
	inTheWay := func(d *directory) bool { return d.isStalled() && needs(d) }
	if i := slices.IndexFunc(e.dirs, inTheWay); i >= 0 {
		return e.dirs[i].stallError()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = work(ctx)
	}()
	poll := time.NewTicker(stallPollInterval)
	defer poll.Stop()
	for {
		select {
		case <-done:
			return err
		case <-poll.C:
			if i := slices.IndexFunc(e.dirs, inTheWay); i >= 0 && e.dirs[i].stall.leaveBehind(done) {
				return e.dirs[i].stallError()
			}
		}
	}
}

// leaveBehind makes the stall last until some work is done. It reports false if the stall is over.
func (w *stallWatch) leaveBehind(done <-chan struct{}) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.length.Load() == 0 {
		return false
	}
	w.leftBehind = append(w.leftBehind, done)
	return true
}

func (w *stallWatch) workLeftBehind() []<-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.leftBehind)
}

// concerns reports whether the directory has a log of the partition, or the making of one involves it.
func (d *directory) concerns(p Partition) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, unloaded := d.unloaded[p]
	_, creating := d.creating[p]
	return d.logs[p] != nil || unloaded || creating || slices.Contains(d.strays, supersededName(p))
}

// noteCreating makes a new log the concern of its directory, and of any that an old one has yet to leave for good.
func (d *directory) noteCreating(p Partition) (done func()) {
	for _, other := range d.engine.dirs {
		other.mu.Lock()
		if _, departed := other.departed[p]; departed || other == d {
			other.creating[p] = struct{}{}
		}
		other.mu.Unlock()
	}
	return func() {
		for _, other := range d.engine.dirs {
			other.mu.Lock()
			delete(other.creating, p)
			other.mu.Unlock()
		}
	}
}
