package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-broker/millrace/engine/internal/flush"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// Close stops the background work, syncs every log, marks the directories clean
// and unlocks them. Calls that are in progress finish or fail with ErrClosed.
// It does not wait for a stalled directory: that gives ErrStalled, and is closed if its disk ever answers.
func (e *Engine) Close() error {
	e.life.Lock()
	defer e.life.Unlock()
	if e.state == closed {
		return nil
	}
	loaded := e.state == running
	e.state = closed
	defer e.stopWatching()
	e.awaitWork()
	e.stopBackground()
	errs := make([]error, len(e.dirs))
	var group errgroup.Group
	group.SetLimit(e.opts.dirsAtOnce)
	for i, d := range e.dirs {
		group.Go(func() error {
			errs[i] = d.closeUnlessStalled(loaded)
			return nil
		})
	}
	return errors.Join(group.Wait(), errors.Join(errs...))
}

// awaitWork waits for the calls in progress, but for those that need a stalled directory.
func (e *Engine) awaitWork() {
	if e.unlessStalled(context.Background(), anyDir, func(context.Context) error { e.working.Wait(); return nil }) == nil {
		return
	}
	for _, p := range e.nameLocks.locked() {
		_ = e.UnlessStalled(p, func() error { // Closing the directory reports the stall.
			e.nameLocks.lock(p)
			e.nameLocks.unlock(p)
			return nil
		})
	}
}

func (d *directory) closeUnlessStalled(loaded bool) error {
	earlier, closed := d.stall.workLeftBehind(), make(chan error, 1)
	go func() {
		for _, done := range earlier {
			<-done
		}
		d.writingBack.Wait()
		closed <- d.close(loaded)
	}()
	err := d.unlessStalled(context.Background(), func(context.Context) error { return <-closed })
	if errors.Is(err, ErrStalled) {
		return fmt.Errorf("%w; the next start will recover it", err)
	}
	return err
}

// close marks the directory clean only if all of it was loaded and is now on disk.
func (d *directory) close(loaded bool) (err error) {
	d.scrubbing.Close(d.check() == nil)
	err = d.closeJournal()
	logs := d.logList()
	var sealable []*Log
	for _, l := range logs {
		if l.shut() == nil {
			sealable = append(sealable, l)
		}
	}
	d.syncers.Wait()
	healthy := d.check() == nil
	if healthy && loaded {
		err = d.seal(sealable)
		if errors.Is(err, ErrDiskFull) {
			d.logger.Warn("the disk is too full for a clean stop; the next start will recover", "error", err)
			err = nil
		} else if err == nil && len(sealable) == len(logs) {
			err = d.markClean(logs)
		}
	}
	for _, l := range logs {
		l.local.Close()
	}
	if d.lock != nil {
		if unlockErr := d.lock.Release(); healthy {
			err = errors.Join(err, unlockErr)
		}
	}
	return err
}

// seal leaves logs that nobody else is using as a clean stop does, with one commit for them all.
func (d *directory) seal(logs []*Log) error {
	plans := make([]*flush.Plan, len(logs))
	var group errgroup.Group
	group.SetLimit(d.engine.recoveryThreads())
	for i, l := range logs {
		group.Go(func() error {
			plans[i] = l.local.Flusher.PlanSeal()
			return plans[i].Incomplete
		})
	}
	incomplete := group.Wait()
	c := d.newCommit()
	d.planNewLogSync(c, slices.DeleteFunc(slices.Clone(logs), func(l *Log) bool { return l.nameDurable.Load() }))
	for _, f := range plans {
		c.Merge(&f.Commit)
	}
	err := c.Run()
	var unsealed error
	for i, l := range logs {
		outcome := plans[i].Finish(err)
		if outcome == nil && plans[i].Incomplete == nil {
			l.local.Segments.Changed = false
		}
		unsealed = cmp.Or(unsealed, outcome)
	}
	if err := d.fault(errors.Join(err, incomplete)); err != nil {
		return err
	}
	return cmp.Or(d.fault(unsealed), d.checkpoint(allCheckpoints...))
}

func (d *directory) markClean(logs []*Log) error {
	if err := d.removeJournal(logs); err != nil {
		return err
	}
	for _, file := range allCheckpoints { // As Kafka leaves them: present, if empty.
		if err := vfs.With(d.fs, d.file(file), os.O_WRONLY|os.O_CREATE, func(vfs.File) error { return nil }); err != nil {
			return d.fault(err)
		}
	}
	err := vfs.WriteFile(d.fs, d.file(logdir.CleanShutdownFile), []byte(logdir.CleanShutdownContent))
	if err != nil && !vfs.IsFull(err) { // An empty marker counts too.
		return d.fault(err)
	}
	return d.fault(d.fs.SyncDir(d.path))
}

// shut refuses new calls and waits for those that write. It fails if the log was already out of service.
func (l *Log) shut() error {
	return l.exclusively(l.shutExclusive)
}

func (l *Log) shutExclusive() error {
	l.local.Producers.Disown()
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.unusable
	l.unusable = fmt.Errorf("%w: %s", ErrClosed, l.partition)
	return err
}
