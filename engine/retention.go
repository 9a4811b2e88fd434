package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/segment"
)

// enforceRetention first moves every log's start and recovery point, with one
// checkpoint. Below those, the order in which files vanish does not matter.
func (d *directory) enforceRetention(ctx context.Context, now time.Time) error {
	logs := d.logList()
	var errs []error
	for _, l := range logs {
		errs = append(errs, l.tryUpkeep(ctx, func(context.Context) error {
			err := errors.Join(l.rollIfAged(now), l.expire(now))
			if holding(l.segmentList(), l.Bounds().Start) == 0 {
				return err
			}
			// The snapshot after the doomed segments is what keeps their producers known.
			return errors.Join(err, l.flushRolled())
		}))
	}
	marks := make([]logMarks, len(logs))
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
	config, bounds, segments := l.config.Load(), l.Bounds(), l.segmentList()
	excess := totalSize(segments) - config.RetentionBytes
	start := bounds.Start
	for i, s := range segments {
		end, size := s.End(), s.Size()
		if i+1 < len(segments) {
			end = segments[i+1].Base()
		}
		if end > bounds.HighWatermark || !config.Delete {
			break
		}
		if end > bounds.Start && (config.RetentionBytes < 0 || excess < size) {
			if config.Retention < 0 {
				break
			}
			expired, err := olderThan(s, config.Retention, now)
			if err != nil {
				return l.dir.fault(err)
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
		err = l.roll(l.end)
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
func (l *Log) dropBelow(marks logMarks, checkpointed bool) error {
	start := marks.start
	if holding(l.segmentList(), start) == 0 {
		return nil
	}
	if err := l.flushRolled(); err != nil { // The start may have moved since the flush.
		return err
	}
	l.appendMu.Lock()
	l.beginSync(everything)
	defer l.endSync()
	l.layout.Lock()
	l.mu.Lock()
	n := holding(l.segments, min(start, l.start))
	dropped, first := l.segments[:n], l.segments[n].Base()
	l.segments = slices.Clone(l.segments[n:])
	l.noteEpochs(l.epochs.TrimStart(first))
	l.rolled = slices.DeleteFunc(slices.Clone(l.rolled), func(r rolledSegment) bool { return r.next <= first })
	l.mu.Unlock()
	for _, s := range dropped {
		s.Close()
	}
	l.layout.Unlock()
	l.appendMu.Unlock()

	if !checkpointed {
		if err := errors.Join(l.removeEpochFile(), l.dir.fs.SyncDir(l.path)); err != nil {
			return l.dir.fault(err)
		}
	}
	for _, s := range dropped {
		err := l.discard(s)
		if err == nil && (!checkpointed || marks.recoveryPoint < first) {
			err = l.dir.fs.SyncDir(l.path)
		}
		if err != nil {
			return l.dir.fault(err)
		}
	}
	if n > 0 {
		l.logger().Info("deleted segments below the log start", "segments", n, "start", start)
	}
	_, err := l.removeSnapshots(func(offset int64) bool { return offset < first })
	return l.dir.fault(err)
}

// discard renames a segment's files as deleted, and has them erased after the configured delay.
func (l *Log) discard(s *segment.Segment) error {
	l.removeAbortFlag(s)
	if l.dir.isFull() {
		return s.Remove()
	}
	if err := s.Rename(l.path, logdir.DeletedStage, nil); err != nil {
		return err
	}
	l.dir.eraseLater(l.config.Load().FileDeleteDelay, s.Paths()...)
	return nil
}
