package engine

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/flush"
	"github.com/millrace-broker/millrace/engine/internal/recovery"
	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
)

// EnforceRetention deletes now what has expired. It is also done on a schedule.
func (e *Engine) EnforceRetention(ctx context.Context) error {
	return e.whileRunning(func() error {
		var errs []error
		for _, d := range e.liveDirs() {
			errs = append(errs, d.unlessStalled(ctx, func(ctx context.Context) error { return d.enforceRetention(ctx, time.Now()) }))
		}
		return errors.Join(errs...)
	})
}

// enforceRetention first moves every log's start and recovery point, with one
// checkpoint. Below those, the order in which files vanish does not matter.
func (d *directory) enforceRetention(ctx context.Context, now time.Time) error {
	logs := d.logList()
	var errs []error
	for _, l := range logs {
		errs = append(errs, l.tryUpkeep(ctx, func(context.Context) error {
			err := errors.Join(l.rollIfAged(now), l.expire(now))
			if l.list().Index(l.Bounds().Start) == 0 {
				return err
			}
			// The snapshot after the doomed segments is what keeps their producers known.
			return errors.Join(err, l.flushRolled())
		}))
	}
	marks := make([]recovery.Marks, len(logs))
	for i, l := range logs {
		marks[i] = l.marks()
	}
	// On a full disk the checkpoint fails, and deleting is the way out.
	checkpointErr := d.checkpoint(logdir.LogStartCheckpoint, logdir.RecoveryPointCheckpoint)
	for i, l := range logs {
		if ctx.Err() != nil {
			break
		}
		errs = append(errs, l.tryUpkeep(ctx, func(context.Context) error { return l.dropBelow(marks[i], checkpointErr == nil) }))
	}
	return errors.Join(checkpointErr, errors.Join(errs...))
}

// expire moves the start past the segments that are too old or too much.
func (l *Log) expire(now time.Time) error {
	config, bounds, list := l.config.Load(), l.Bounds(), l.list()
	excess := list.Size() - config.RetentionBytes
	start := bounds.Start
	for i, s := range list {
		end, size := s.End(), s.Size()
		if i+1 < len(list) {
			end = list[i+1].Base()
		}
		if end > bounds.HighWatermark || !config.Delete {
			break
		}
		if end > bounds.Start && (config.RetentionBytes < 0 || excess < size) {
			if config.Retention < 0 {
				break
			}
			expired, err := segments.OlderThan(s, config.Retention, now)
			if err != nil {
				return l.readFault(err)
			}
			if !expired {
				break
			}
		}
		start, excess = end, excess-size
	}

	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	var err error
	if active := l.active(); start >= l.end && active.Size() > 0 {
		err = l.dir.lock.Ballast.SpendOn(func() error { return l.roll(l.end) })
	} else if start > bounds.Start {
		start = min(start, active.Base()) // It has been appended to meanwhile.
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.start = max(l.start, min(start, l.highWatermark))
	return err
}

// dropBelow deletes the segments that lie wholly below the start. Unless the checkpoints
// cover them, each must be gone for good before the next, or a crash could leave a gap.
func (l *Log) dropBelow(marks recovery.Marks, checkpointed bool) error {
	start := marks.Start
	if l.list().Index(start) == 0 {
		return nil
	}
	list := l.list()
	n := list.Index(min(start, l.Bounds().Start))
	dropped, first := list[:n], list[n].Base()
	if n > 0 {
		if err := cmp.Or(l.flushRolled(), l.ensureSnapshot(first)); err != nil {
			return err
		}
	}
	// Appends must not wait for the turn to sync, so it is never awaited under appendMu.
	if err := l.inTurn(func() error {
		err := l.flush(false) // The start may have moved since the last.
		if err == nil {
			l.local.Flusher.KeepRolled(first, flush.Everything)
		}
		return err
	}); err != nil || n == 0 {
		return err
	}
	l.appendMu.Lock()
	l.local.Segments.Replace(dropped)
	l.local.Epochs.TrimStart(first)
	l.appendMu.Unlock()

	var steps []func() error
	for _, s := range dropped {
		steps = append(steps, func() error { return l.discard(s) })
		if !checkpointed || marks.RecoveryPoint < first {
			steps = append(steps, l.local.Segments.SyncDir)
		}
	}
	if !checkpointed {
		// In turn, to come after any flush that has the old epochs.
		if err := l.inTurn(l.local.RemoveEpochFile); err != nil {
			return l.interrupt(err, slices.Insert(steps, 0, l.local.RemoveEpochFile))
		}
	}
	if err := l.carryOut(steps...); err != nil {
		return err
	}
	l.local.Logger.Info("deleted segments below the log start", "segments", n, "start", start)
	return l.removeSnapshots(func(offset int64) bool { return offset < first })
}

// discard renames a segment's files as deleted, and has them erased after the configured delay.
func (l *Log) discard(s *segment.Segment) error {
	l.local.Segments.RemoveAbortFlag(s)
	if l.dir.isFull() {
		return s.Remove()
	}
	if err := s.Rename(l.local.Segments.Dir(), logdir.DeletedStage, nil); vfs.IsFull(err) || errors.Is(err, fs.ErrNotExist) {
		return s.Remove() // There is no room even for a longer name, or somebody has removed one of the files.
	} else if err != nil {
		return err
	}
	l.dir.eraseLater(l.config.Load().FileDeleteDelay, s.Paths()...)
	return nil
}
