package engine

import (
	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// ensureSnapshot comes before batches below a segment's base are removed, as a roll may have left out the snapshot
// that keeps their producers known. The caller holds the upkeep. It does without one on a full disk, as removing
// them is the way out.
func (l *Log) ensureSnapshot(base int64) error {
	snapshots := &l.local.Producers.Snapshots
	// A snapshot vouches for the files below it, so it cannot come before their flush.
	if snapshots.Has(base) || l.local.Flusher.RolledBelow(base) {
		return nil
	}
	data, err := snapshots.Replay(base)
	if segments.IsDamage(err) || segments.IsUnreadable(err) || isBadBatch(err) {
		if base > l.Bounds().Start { // A transaction that the memory no longer has may have records below it.
			l.local.Logger.Warn("cannot take a producer snapshot; a restart may forget idle producers", "offset", base, "error", err)
			return nil
		}
		l.appendMu.Lock()
		data = producers.EncodeSnapshot(l.local.Producers.SnapshotBelow(base))
		l.appendMu.Unlock()
	} else if err != nil {
		return l.dir.fault(err)
	}
	return l.inTurn(func() error { return ignoreFull(l.saveSnapshot(base, data)) })
}

// saveSnapshot needs the turn to sync.
func (l *Log) saveSnapshot(offset int64, data []byte) error {
	snapshots := &l.local.Producers.Snapshots
	if err := vfs.ReplaceFile(l.dir.fs, snapshots.Path(offset), data); err != nil {
		return l.dir.fault(err)
	}
	snapshots.Add(offset)
	return nil
}

func (l *Log) removeSnapshots(doomed func(offset int64) bool) error {
	return l.inTurn(func() error { return l.dir.fault(l.local.Producers.Snapshots.Remove(doomed)) })
}
