package engine

import (
	"errors"
	"fmt"

	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/index"
)

// Truncate durably drops the batch that holds offset and all after it, and the
// leader epochs that begin at or after the new end. It fails with ErrCorruptLog, and changes
// nothing, if offset lies inside Damage or a little above it. That has to be mended first.
func (l Replica) Truncate(offset int64) error {
	if offset < 0 {
		return fmt.Errorf("%w: cannot truncate %s to %d", ErrOffsetOutOfRange, l.partition, offset)
	}
	if done, err := l.truncateEpochsOnly(offset); done {
		return err
	}
	return l.exclusively(func() error {
		if offset < l.list()[0].Base() {
			return l.reset(offset)
		}
		if h, inTheWay := l.holeBelow(offset); inTheWay {
			return l.truncateAbove(h, offset)
		}
		return l.truncate(offset)
	})
}

// truncateEpochsOnly handles the usual case, in which a follower has nothing to drop.
func (l Replica) truncateEpochsOnly(offset int64) (done bool, err error) {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.checkLocked(); err != nil || offset < l.end {
		return err != nil, err
	}
	l.local.Epochs.TrimEnd(l.end)
	return true, nil
}

// Reset durably drops everything, and leaves the log empty at start.
func (l Replica) Reset(start int64) error {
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
func (l Replica) truncate(offset int64) error {
	if err := errors.Join(l.prepareToWrite(), l.leaveJournal(), l.flush(false)); err != nil {
		return err
	}
	end, err := l.endBelow(offset)
	if segments.IsDamage(err) {
		return l.abandon(err)
	} else if err != nil {
		return l.readFault(err)
	}
	// The checkpoints go first: after a crash they must not vouch for offsets that are gone.
	if err := l.lowerCheckpoints(end); err != nil {
		return err
	}
	err = l.withoutReaders(func() error { return l.cut(offset) })
	if len(l.list().At(offset).Holes()) == 0 {
		return err
	}
	if err != nil { // The cut may yet be finished.
		l.damage.unsealed.Store(true)
		return err
	}
	if err := l.sealAboveHoles(); !IsShortage(err) {
		return err
	}
	return nil
}

// withoutReaders is carryOut for steps that take bytes away. No reader sees the log half changed.
func (l Replica) withoutReaders(steps ...func() error) error {
	return l.local.Segments.WithoutReaders(func() error { return l.carryOut(steps...) })
}

// endBelow returns where a cut at offset leaves the end, and heals the index that the cut will go by.
func (l Replica) endBelow(offset int64) (int64, error) {
	s := l.list().At(offset)
	end, err := s.EndBelow(offset)
	if !errors.Is(err, index.ErrCorrupt) {
		return end, err
	}
	if err := l.rebuildIndex(s, err); err != nil {
		return 0, err
	}
	return s.EndBelow(offset)
}

// lowerCheckpoints durably withdraws every claim about offsets from the given one on.
// What a follower drops is seldom claimed, and then nothing is written.
func (l Replica) lowerCheckpoints(offset int64) error {
	l.mu.Lock()
	l.lowerMarksLocked(offset)
	l.mu.Unlock()
	if !l.dir.claimsAbove(l.partition, offset) {
		return nil
	}
	return l.dir.checkpoint(allCheckpoints...)
}

func (l Replica) lowerMarksLocked(offset int64) {
	l.start = min(l.start, offset)
	l.highWatermark = min(l.highWatermark, offset)
	l.local.Flusher.SetSynced(min(l.local.Flusher.Synced(), offset))
	l.durable.restart(l.local.Flusher.Synced(), l.end)
	l.compaction.Truncate(offset)
}

func (l Replica) cut(offset int64) error {
	if err := l.local.Truncate(offset); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.end = l.active().End()
	l.lowerMarksLocked(l.end)
	l.local.Epochs.TrimEnd(l.end)
	l.resetStabilityLocked()
	return nil
}

func (l *Log) resetStabilityLocked() {
	l.stability = producers.Stability{}
	l.local.Producers.Publish(&l.stability)
	l.stability.Commit(l.highWatermark)
}

// reset needs the log exclusively.
func (l Replica) reset(start int64) error {
	if err := l.truncate(l.list()[0].Base()); err != nil {
		return err
	}
	// With nothing claimed above it, the name of the new segment is enough to make the start durable.
	return l.withoutReaders(
		func() error { return l.lowerCheckpoints(start) },
		func() error { return l.restartAt(start) },
	)
}

func (l Replica) restartAt(start int64) error {
	if err := l.local.RestartAt(start); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.start, l.highWatermark, l.end = start, start, start
	l.durable.restart(start, start)
	l.compaction.Restore(0, start, 0)
	l.resetStabilityLocked()
	return nil
}
