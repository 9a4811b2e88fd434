// Package local joins the parts that hold one log's files, and has the changes that touch several of them.
// It leaves the log's bounds, its policies and the choice of one writer to package engine.
package local

import (
	"errors"
	"log/slog"

	"github.com/millrace-broker/millrace/engine/internal/epochs"
	"github.com/millrace-broker/millrace/engine/internal/flush"
	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/engine/internal/resume"
	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// Log is a partition's directory.
type Log struct {
	Segments  *segments.Set
	Epochs    *epochs.Cache
	Producers *producers.Table
	Flusher   *flush.Flusher
	Resume    *resume.File
	Logger    *slog.Logger
}

// New returns a log without segments, and does not touch the disk.
func New(fsys *vfs.Cache, dir string, limit *producers.Limit, logger *slog.Logger) Log {
	set, cache := segments.New(fsys, dir), &epochs.Cache{}
	table := producers.NewTable(set, limit, logger)
	return Log{
		Segments: set, Epochs: cache, Producers: table, Flusher: flush.New(set, cache, table),
		Resume: resume.NewFile(set), Logger: logger,
	}
}

// Roll starts a new segment, and leaves the old one for the next flush.
func (l Log) Roll(base int64) error {
	fresh := l.Segments.Segment(base, "")
	if err := l.Segments.Seal(); err != nil {
		return err
	}
	if err := fresh.Create(); err != nil {
		return err
	}
	l.Flusher.Rolled(l.Segments.Active(), base)
	l.Segments.Activate(fresh)
	return nil
}

// DraftResumePoint describes the log as it is now, and returns the syncs of indexes that the point needs.
// It returns no point for an empty active segment, as the roll does as much. The caller is the log's writer.
func (l Log) DraftResumePoint() (*resume.Point, *vfs.Commit, error) {
	active := l.Segments.Active()
	if active.Size() == 0 {
		return nil, nil, nil
	}
	prefix, err := active.WritePrefix()
	if err != nil {
		return nil, nil, err
	}
	indexes := &vfs.Commit{FS: l.Segments.FS}
	for _, path := range active.Paths()[1:] { // By name, as the segment may be closed by then.
		indexes.SyncFile(path)
	}
	return &resume.Point{Prefix: prefix, Producers: l.Producers.Snapshot()}, indexes, nil
}

// Truncate durably drops the batch that holds offset and all after it. The caller has the log to itself.
func (l Log) Truncate(offset int64) error {
	snapshots := &l.Producers.Snapshots
	if err := errors.Join(l.Resume.DropAbove(offset), snapshots.DropAbove(offset)); err != nil {
		return err
	}
	if err := l.Segments.Truncate(offset); err != nil {
		return err
	}
	l.Flusher.KeepRolled(0, l.Segments.Active().Base())
	last := l.Segments.Active()
	if err := errors.Join(snapshots.DropAbove(last.End()), last.Sync()); err != nil {
		return err
	}
	l.Resume.Add(last.Size()) // The point may be gone.
	l.Producers.Clear()
	return l.Producers.CatchUp(-1, last.End())
}

// RestartAt durably replaces every segment by an empty one. The caller has the log to itself.
func (l Log) RestartAt(start int64) error {
	if err := errors.Join(l.Resume.Drop(), l.Producers.Snapshots.Remove(func(int64) bool { return true })); err != nil {
		return err
	}
	for _, s := range l.Segments.List() {
		if err := s.Remove(); err != nil {
			return err
		}
	}
	// The old names are gone for good before a new one could make a gap with them.
	if err := l.RemoveEpochFile(); err != nil {
		return err
	}
	fresh := l.Segments.Segment(start, "")
	if err := fresh.Create(); err != nil {
		return err
	}
	// The name is durable before a checkpoint can speak of the new start.
	if err := l.Segments.SyncDir(); err != nil {
		return err
	}
	l.Segments.SetList(segments.List{fresh})
	l.Segments.Changed = true
	l.Producers.Clear()
	l.Epochs.Set(nil, true)
	l.Flusher.KeepRolled(start, start)
	l.Flusher.SetSynced(start)
	return nil
}

// RemoveEpochFile comes before the first segments go without a checkpoint that says so, or the epochs would show them
// as missing. It syncs the directory, and unlike a write needs no room. The next flush makes the file again.
func (l Log) RemoveEpochFile() error {
	l.Epochs.MarkDirty()
	return errors.Join(vfs.RemoveIfPresent(l.Segments.FS, l.Segments.File(logdir.EpochCheckpoint)), l.Segments.SyncDir())
}

// MarkIncomplete durably notes that the log lacks records which other replicas may have.
func (l Log) MarkIncomplete() error {
	return vfs.ReplaceFile(l.Segments.FS, l.Segments.File(logdir.IncompleteFile), nil)
}

// Close releases the files without writing to them.
func (l Log) Close() {
	l.Producers.Uncount()
	l.Segments.Close()
}
