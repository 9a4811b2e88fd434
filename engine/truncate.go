package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/segment"
)

// Truncate durably drops the batch that holds offset and all after it, and the
// leader epochs that begin at or after the new end.
func (l *Log) Truncate(offset int64) error {
	if offset < 0 {
		return fmt.Errorf("%w: cannot truncate %s to %d", ErrOffsetOutOfRange, l.partition, offset)
	}
	if done, err := l.truncateEpochsOnly(offset); done {
		return err
	}
	return l.exclusively(func() error {
		if offset < l.segments[0].Base() {
			return l.reset(offset)
		}
		return l.truncate(offset)
	})
}

// truncateEpochsOnly handles the usual case, in which a follower has nothing to drop.
func (l *Log) truncateEpochsOnly(offset int64) (done bool, err error) {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.checkLocked(); err != nil || offset < l.end {
		return err != nil, err
	}
	l.noteEpochs(l.epochs.TrimEnd(l.end))
	return true, nil
}

// Reset durably drops everything, and leaves the log empty at start.
func (l *Log) Reset(start int64) error {
	if start < 0 {
		return fmt.Errorf("%w: cannot start %s at %d", ErrOffsetOutOfRange, l.partition, start)
	}
	return l.exclusively(func() error { return l.reset(start) })
}

// AdvanceStart hides the records below offset, for retention to erase. The new
// start is durable after the next Engine.Checkpoint, which is also scheduled.
func (l *Log) AdvanceStart(offset int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.checkLocked(); err != nil {
		return err
	}
	if offset > l.highWatermark {
		return fmt.Errorf("%w: %d is above the high watermark of %s, %d", ErrOffsetOutOfRange, offset, l.partition, l.highWatermark)
	}
	l.start = max(l.start, offset)
	return nil
}

// truncate needs the log exclusively.
func (l *Log) truncate(offset int64) error {
	if err := errors.Join(l.prepareToWrite(), l.flush(false)); err != nil {
		return err
	}
	end, err := l.endBelow(offset)
	if isDamage(err) {
		return l.abandon(err)
	} else if err != nil {
		return l.dir.fault(err)
	}
	// The checkpoints go first: after a crash they must not vouch for offsets that are gone.
	if err := l.lowerCheckpoints(end); err != nil {
		return err
	}
	if err := l.cut(offset); err != nil {
		return l.abandon(err)
	}
	return nil
}

// endBelow returns where a cut at offset leaves the end, and heals the index that the cut will go by.
func (l *Log) endBelow(offset int64) (int64, error) {
	s := l.segments[holding(l.segments, offset)]
	end, err := s.EndBelow(offset)
	if !errors.Is(err, index.ErrCorrupt) {
		return end, err
	}
	l.layout.Lock()
	defer l.layout.Unlock()
	if _, err := s.Reindex(l.config.Load().IndexIntervalBytes); err != nil {
		return 0, err
	}
	return s.EndBelow(offset)
}

// lowerCheckpoints durably withdraws every claim about offsets from the given one on.
// What a follower drops is seldom claimed, and then nothing is written.
func (l *Log) lowerCheckpoints(offset int64) error {
	l.mu.Lock()
	l.lowerMarksLocked(offset)
	l.mu.Unlock()
	if !l.dir.claimsAbove(l.partition, offset) {
		return nil
	}
	return l.dir.checkpoint(allCheckpoints...)
}

func (l *Log) lowerMarksLocked(offset int64) {
	l.start, l.synced = min(l.start, offset), min(l.synced, offset)
	l.highWatermark = min(l.highWatermark, offset)
	l.compaction.cleanedTo = min(l.compaction.cleanedTo, offset)
}

// cut removes data from the newest on, so that a crash leaves a prefix of the log.
func (l *Log) cut(offset int64) error {
	l.layout.Lock()
	defer l.layout.Unlock()
	keep := holding(l.segments, offset) + 1
	last, dropped := l.segments[keep-1], l.segments[keep:]
	l.changed = true
	l.mu.Lock()
	l.segments = slices.Clone(l.segments[:keep])
	l.rolled = slices.DeleteFunc(slices.Clone(l.rolled), func(r rolledSegment) bool { return r.next > last.Base() })
	l.mu.Unlock()
	defer func() {
		for _, s := range dropped {
			s.Close()
		}
	}()

	if err := l.dropSnapshotsAbove(offset); err != nil {
		return err
	}
	for _, s := range slices.Backward(dropped) {
		l.removeAbortFlag(s)
		if err := errors.Join(s.Remove(), l.dir.fs.SyncDir(l.path)); err != nil {
			return err
		}
	}
	if err := last.Truncate(offset); err != nil {
		return err
	}
	if err := errors.Join(l.dropSnapshotsAbove(last.End()), last.Sync()); err != nil {
		return err
	}

	l.mu.Lock()
	l.end = last.End()
	l.lowerMarksLocked(l.end)
	l.noteEpochs(l.epochs.TrimEnd(l.end))
	l.stability.reset(producers.NoOffset)
	l.mu.Unlock()
	return l.reloadProducers()
}

func (l *Log) dropSnapshotsAbove(offset int64) error {
	removed, err := l.removeSnapshots(func(at int64) bool { return at > offset })
	if err != nil || !removed {
		return err
	}
	return l.dir.fs.SyncDir(l.path)
}

func (l *Log) reloadProducers() error {
	l.setProducers(producers.State{})
	if err := l.catchUpProducers(-1, l.end); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stability.firstOpen = l.producers.FirstOpen()
	l.stability.commit(l.highWatermark)
	return nil
}

// reset needs the log exclusively.
func (l *Log) reset(start int64) error {
	if err := l.truncate(l.segments[0].Base()); err != nil {
		return err
	}
	// With nothing claimed above it, the name of the new segment is enough to make the start durable.
	if err := l.lowerCheckpoints(start); err != nil {
		return l.abandon(err)
	}
	if err := l.restartAt(start); err != nil {
		return l.abandon(err)
	}
	return nil
}

// restartAt replaces every segment by an empty one. Nothing in them may matter any more.
func (l *Log) restartAt(start int64) error {
	l.layout.Lock()
	defer l.layout.Unlock()
	if _, err := l.removeSnapshots(func(int64) bool { return true }); err != nil {
		return err
	}
	for _, s := range l.segments {
		if err := s.Remove(); err != nil {
			return err
		}
	}
	if err := l.removeEpochFile(); err != nil {
		return err
	}
	// The old names are gone for good before a new one could make a gap with them.
	if err := l.dir.fs.SyncDir(l.path); err != nil {
		return err
	}
	fresh := segment.New(l.dir.fs, l.path, start, "")
	if err := fresh.Create(); err != nil {
		return err
	}
	// The name is durable before a checkpoint can speak of the new start.
	if err := l.dir.fs.SyncDir(l.path); err != nil {
		return err
	}
	l.setProducers(producers.State{})
	l.changed = true
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments, l.rolled = []*segment.Segment{fresh}, nil
	l.start, l.highWatermark, l.synced, l.end = start, start, start, start
	l.epochs, l.epochsDirty, l.compaction = nil, true, compactionState{}
	l.stability.reset(producers.NoOffset)
	return nil
}
