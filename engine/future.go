package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-broker/millrace/internal/logdir"
)

func (e *Engine) dirAt(path string) *directory {
	if i := slices.IndexFunc(e.dirs, func(d *directory) bool { return samePath(d.path, path) }); i >= 0 {
		return e.dirs[i]
	}
	return nil
}

// PreferDir says where Create should put a log that does not exist yet.
func (e *Engine) PreferDir(p Partition, dir string) {
	d := e.dirAt(dir)
	e.mu.Lock()
	defer e.mu.Unlock()
	if d != nil && e.current[p] == nil {
		e.preferred[p] = d
	}
}

// Future returns the log that is to replace the partition's, or nil.
func (e *Engine) Future(p Partition) *Log {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.future[p]
}

// CreateFuture begins moving a log to another directory. It returns the future
// log there, for the caller to fill with Replicate. One elsewhere is deleted.
func (e *Engine) CreateFuture(p Partition, dir string) (future *Log, err error) {
	err = e.changing(p, func() error {
		current, err := e.Log(p)
		if err != nil {
			return err
		}
		if err := current.check(); err != nil { // It may still have the name of a future log.
			return err
		}
		d := e.dirAt(dir)
		if d == nil || d == current.dir {
			return fmt.Errorf("cannot move %s to %s, which is not another of the log directories", p, dir)
		}
		if future = e.Future(p); d.check() != nil || future != nil && future.dir == d {
			return d.check()
		}
		if err := e.deleteFuture(p); err != nil && !errors.Is(err, ErrOffline) {
			return err
		}
		if future, err = d.create(p, logdir.Future, current.TopicID()); err != nil {
			return err
		}
		future.SetConfig(current.Config())
		e.mu.Lock()
		defer e.mu.Unlock()
		e.future[p] = future
		return nil
	})
	if err != nil {
		return nil, err
	}
	return future, nil
}

// DeleteFuture calls off a move, if there is one.
func (e *Engine) DeleteFuture(p Partition) error {
	return e.changing(p, func() error { return e.deleteFuture(p) })
}

func (e *Engine) deleteFuture(p Partition) error {
	future := e.Future(p)
	if future == nil {
		return nil
	}
	e.mu.Lock()
	delete(e.future, p)
	e.mu.Unlock()
	if err := future.retire(logdir.Deleted); err != nil {
		return err
	}
	// A future log that came back alone after a crash would be promoted.
	return future.dir.fault(e.fs.SyncDir(future.dir.path))
}

// PromoteFuture ends a move: the future log takes the place of the current one,
// which is deleted. It fails with ErrOffsetOutOfRange unless both end at the same offset.
func (e *Engine) PromoteFuture(p Partition) (future *Log, err error) {
	err = e.changing(p, func() error {
		current, err := e.Log(p)
		if err != nil {
			return err
		}
		if future = e.Future(p); future == nil {
			return fmt.Errorf("%w: %s is not being moved", ErrNoLog, p)
		}
		return current.exclusively(func() error {
			return future.exclusively(func() error { return e.replace(current, future) })
		})
	})
	if err != nil {
		return nil, err
	}
	return future, nil
}

// replace needs both logs exclusively.
func (e *Engine) replace(current, future *Log) error {
	if err := errors.Join(current.check(), future.prepareToWrite()); err != nil {
		return err
	}
	if future.end != current.end {
		return fmt.Errorf("%w: the future log of %s ends at %d, not %d", ErrOffsetOutOfRange, current.partition, future.end, current.end)
	}
	if err := future.dir.checkNameFree(future.partition); err != nil { // While the current log can still stay.
		return err
	}
	if err := future.flush(true); err != nil {
		return err
	}
	if current.incomplete {
		future.incomplete = true
		if err := future.local.MarkIncomplete(); err != nil {
			return future.dir.fault(err)
		}
	}
	if err := future.setShortfall(current.Replica().Shortfall()); err != nil {
		return err
	}
	future.inherit(current)
	if err := future.dir.checkpoint(allCheckpoints...); err != nil {
		return err
	}
	if err := current.leaveJournal(); err != nil { // If it is abandoned below, its files are closed and cannot be synced.
		return err
	}
	// The old name goes first. A crash in between leaves the future log alone, and the next start promotes it.
	if err := current.retireExclusive(logdir.Deleted); err != nil {
		return current.abandon(err)
	}
	if err := e.promote(future, func() error { return current.dir.fault(e.fs.SyncDir(current.dir.path)) }); err != nil {
		return current.abandon(err)
	}
	return nil
}

// inherit takes over what replication does not carry.
func (l *Log) inherit(from *Log) {
	l.SetConfig(from.Config())
	bounds := from.Bounds()
	epoch, _ := from.Replica().LatestEpoch()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.local.Epochs.Assign(epoch, l.end)
	l.start = max(l.start, bounds.Start)
	l.setHighWatermarkLocked(bounds.HighWatermark)
}

// promote gives a future log its plain name, after any other steps. Nothing else may be writing to it.
// A shortage does not call the move off: the log is the current one, and serves once it has its name.
func (e *Engine) promote(future *Log, steps ...func() error) error {
	d, p := future.dir, future.partition
	if err := d.checkNameFree(p); err != nil {
		return err
	}
	steps = append(steps,
		func() error { return future.local.Segments.Rename(d.file(p.String())) },
		func() error { return d.fs.SyncDir(d.path) },
	)
	if err := future.carryOut(steps...); err != nil && !IsShortage(err) {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.setCurrentLocked(future)
	delete(e.future, p)
	return nil
}
