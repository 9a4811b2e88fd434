package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/millrace-broker/millrace/engine/internal/compact"
	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/segment"
)

// Compact closes the active segment, and returns once no key occurs twice among the records that are committed now.
// It needs Config.Compact, and does not wait for Config.MinCompactionLag.
func (l *Log) Compact(ctx context.Context) error {
	if !l.config.Load().Compact {
		return fmt.Errorf("%s is not set to be compacted", l.partition)
	}
	if err := l.closeActive(); err != nil {
		return err
	}
	c := newCleaner(l.dir.engine, l.dir.engine.opts.Cleaner)
	c.eager = true
	for end, more := l.Bounds().LastStable, true; more && l.compaction.CleanedTo() < end; {
		l.upkeep.lock() // Whoever has it stops, so the try below is all but sure to get it.
		l.upkeep.unlock()
		err := l.tryUpkeep(ctx, func(ctx context.Context) error {
			grown, err := c.compact(ctx, l)
			more = grown || err != nil
			return err
		})
		if errors.Is(err, context.Canceled) {
			err = nil // Unless the caller has given up, somebody needed the log for a moment.
		}
		if err := cmp.Or(l.readFault(err), ctx.Err(), l.check()); err != nil {
			return err
		}
	}
	return l.dir.checkpointUnlessStalled(logdir.CleanerCheckpoint)
}

// closeActive rolls a segment that is not empty, and syncs it.
func (l *Log) closeActive() error {
	l.appendMu.Lock()
	err := l.check()
	if err == nil && l.active().Size() > 0 {
		err = l.roll(l.end)
	}
	end := l.end
	l.appendMu.Unlock()
	if err != nil {
		return err
	}
	return l.Sync(end)
}

// CompactionError returns why the last attempt to compact the log failed, or nil.
// Such a log is set aside and tried again after growing pauses.
func (l *Log) CompactionError() error {
	_, err := l.compaction.Failure()
	return err
}

// CompactionBacklog estimates, without I/O, how many bytes of the closed segments are yet to be compacted.
func (l *Log) CompactionBacklog() int64 {
	if !l.config.Load().Compact {
		return 0
	}
	return compact.DirtyBytes(l.closedSegments(), l.compaction.CleanedTo())
}

func (l *Log) closedSegments() segments.List {
	list := l.list()
	return list[:len(list)-1]
}

// compactedLog is the compact.Log of whoever holds a log's upkeep.
type compactedLog struct{ *Log }

// MakeDurable also checkpoints, as the gaps that a pass makes must lie below the recovery point.
func (l compactedLog) MakeDurable(last *segment.Segment) error {
	if err := errors.Join(l.syncSegments(l.Bounds().End), l.flushRolled()); err != nil {
		return err
	}
	if err := l.inTurn(l.leaveJournal); err != nil {
		return err
	}
	list := l.list()
	next := list[list.Index(last.Base())+1].Base()
	// A checkpoint lists every log, and as a rule one that was written for another will do.
	if l.savedPoint.Load() < next || l.savedStart.Load() != l.Bounds().Start {
		if err := l.dir.checkpoint(logdir.RecoveryPointCheckpoint, logdir.LogStartCheckpoint); err != nil {
			return err
		}
	}
	if l.local.Flusher.RolledBelow(next) {
		return fmt.Errorf("%w: the segments to compact could not be flushed", ErrDiskFull)
	}
	return l.ensureSnapshot(next)
}

func (l compactedLog) LiveProducers() []producers.SnapshotEntry {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	return l.local.Producers.Latest()
}

func (l compactedLog) AdmitBytes(n int64) error { return l.dir.admit(n, claimBackground) }

// Swap follows Kafka's protocol, so that either broker can finish it after a crash: the output
// becomes .swap, the inputs go, and the output takes its plain names.
func (l compactedLog) Swap(out *segment.Segment, group segments.List) error {
	set := l.local.Segments
	// Readers go on meanwhile: each file's handle follows its name.
	l.appendMu.Lock()
	set.Replace(group, out)
	l.appendMu.Unlock()
	steps := []func() error{func() error { return out.Rename(set.Dir(), logdir.SwapStage, nil) }, set.SyncDir}
	for _, s := range group {
		steps = append(steps, func() error { return l.discard(s) })
	}
	steps = append(steps, set.SyncDir, func() error { return out.Rename(set.Dir(), "", set.SyncDir) }, func() error {
		set.AddAbortFlag(out)
		return set.SyncDir()
	})
	if err := l.carryOut(steps...); err != nil {
		return err
	}
	return l.removeSnapshots(func(offset int64) bool { return out.Base() < offset && offset <= group.Last().Base() })
}
