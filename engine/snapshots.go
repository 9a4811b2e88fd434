package engine

import (
	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// ensureSnapshot comes before batches below a segment's base are removed, as a roll may have left out the snapshot
// that keeps their producers known. The caller holds the upkeep. It does without one on a full disk, and where the
// batches are damaged: removing them is the way out of both.
func (l *Log) ensureSnapshot(base int64) error {
	snapshots := &l.local.Producers.Snapshots
	// A snapshot vouches for the files below it, so it cannot come before their flush.
	if snapshots.Has(base) || l.local.Flusher.RolledBelow(base) {
		return nil
	}
	data, err := snapshots.Replay(base)
	if segments.IsDamage(err) || segments.IsUnreadable(err) || isBadBatch(err) {
		l.local.Logger.Warn("cannot take a producer snapshot; a restart may forget idle producers", "offset", base, "error", err)
		return nil
	} else if err != nil {
		return l.dir.fault(err)
	}
	return l.inTurn(func() error {
		err := vfs.ReplaceFile(l.dir.fs, snapshots.Path(base), data)
		if err == nil {
			snapshots.Add(base)
		}
		return ignoreFull(l.dir.fault(err))
	})
}

func (l *Log) removeSnapshots(doomed func(offset int64) bool) error {
	return l.inTurn(func() error { return l.dir.fault(l.local.Producers.Snapshots.Remove(doomed)) })
}
