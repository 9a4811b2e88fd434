package engine

import (
	"errors"
	"fmt"

	"github.com/millrace-broker/millrace/engine/internal/compact"
	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/segment"
)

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
	err := l.inTurn(l.leaveJournal)
	if err == nil {
		err = l.dir.checkpoint(logdir.RecoveryPointCheckpoint, logdir.LogStartCheckpoint)
	}
	if err == nil && l.local.Flusher.RolledBelow(last.Base()+1) {
		return fmt.Errorf("%w: the segments to compact could not be flushed", ErrDiskFull)
	}
	return err
}

func (l compactedLog) LiveProducers() []producers.SnapshotEntry {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	return l.local.Producers.Latest()
}

func (l compactedLog) AdmitBytes(n int64) error { return l.dir.admit(n, claimBackground) }

// Swap leaves a failure to the next start, which completes it as it would after a crash.
func (l compactedLog) Swap(out *segment.Segment, group segments.List) error {
	if err := l.swap(out, group); err != nil {
		out.Close()
		return l.abandon(err)
	}
	return nil
}

// swap follows Kafka's protocol, so that either broker can finish it: the output
// becomes .swap, the inputs go, and the output takes its plain names.
func (l compactedLog) swap(out *segment.Segment, group segments.List) error {
	set := l.local.Segments
	if err := out.Rename(set.Dir(), logdir.SwapStage, nil); err != nil {
		return err
	}
	if err := set.SyncDir(); err != nil {
		return err
	}
	l.appendMu.Lock()
	set.Replace(group, out)
	l.appendMu.Unlock()
	for _, s := range group {
		if err := l.discard(s); err != nil {
			return err
		}
	}
	if err := set.SyncDir(); err != nil {
		return err
	}
	// Readers go on meanwhile: each file's handle follows its name.
	if err := out.Rename(set.Dir(), "", set.SyncDir); err != nil {
		return err
	}
	set.AddAbortFlag(out)
	err := l.inTurn(func() error {
		return l.local.Producers.Snapshots.Remove(func(offset int64) bool { return out.Base() < offset && offset <= group.Last().Base() })
	})
	return errors.Join(err, set.SyncDir())
}
