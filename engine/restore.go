package engine

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/epochs"
	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

// readSideFiles reads the topic id and the leader epochs, and reports whether the epochs could be understood.
func (r *logLoad) readSideFiles() (epochsRead bool, err error) {
	data, err := vfs.ReadFile(r.dir.fs, filepath.Join(r.path, logdir.MetadataFile))
	if err == nil {
		if r.topicID, err = logdir.DecodeMetadata(data); err != nil {
			r.logger().Warn("ignoring a damaged partition.metadata; the log will take the next topic id it is given", "error", err)
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	data, err = vfs.ReadFile(r.dir.fs, filepath.Join(r.path, logdir.EpochCheckpoint))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	r.epochs, err = epochs.Decode(data)
	return err == nil, nil
}

// restoreState derives the rest of a log's state, once its segments are loaded.
func (r *logLoad) restoreState(epochsRead bool) error {
	r.start = max(r.stored.start, r.segments[0].Base())
	r.synced = max(min(r.stored.recoveryPoint, r.end), r.segments[0].Base())
	if r.clean {
		r.synced = r.end
	} else if r.synced > r.stored.recoveryPoint {
		// Only the first segment's name says so, and a killed process may have left that in the kernel's cache.
		if err := r.dir.fs.SyncDir(r.path); err != nil {
			return err
		}
	}
	if r.stored.cleanedTo <= r.end {
		r.compaction.cleanedTo = r.stored.cleanedTo
	}
	if r.compaction.cleanedTo > r.start {
		// Horizons are known only from a pass. None that is set can lie later than this.
		r.compaction.horizonMs = time.Now().UnixMilli() + r.config.Load().DeleteRetention.Milliseconds()
	}
	if err := errors.Join(r.dropSnapshotsAbove(r.end), r.catchUpProducers(r.producersAt, r.end)); err != nil {
		return err
	}
	r.stability.firstOpen = r.producers.FirstOpen()
	if _, err := r.removeSnapshots(r.isStraySnapshot); err != nil {
		return err
	}
	if !epochsRead || !r.epochsMatch() {
		if err := r.rebuildEpochs(); err != nil {
			return err
		}
	}
	r.noteEpochs(r.epochs.TrimEnd(r.end + 1))
	r.noteEpochs(r.epochs.TrimStart(r.segments[0].Base()))
	r.activeSince = time.Now()
	if r.active().Size() == 0 {
		return nil
	}
	modified, err := r.active().ModTime()
	if err == nil && modified.Before(r.activeSince) {
		r.activeSince = modified
	}
	return err
}

// isStraySnapshot selects those that are neither at a segment's base nor the newest.
func (r *logLoad) isStraySnapshot(offset int64) bool {
	return r.segments[holding(r.segments, offset)].Base() != offset && offset != r.snapshots[len(r.snapshots)-1]
}

// epochsMatch checks the history against the last batch of each segment that it was not derived from.
func (r *logLoad) epochsMatch() bool {
	for s, epoch := range r.lastEpochs {
		if epoch >= 0 && s.End() > r.start && r.epochs.At(s.End()-1) != epoch {
			return false
		}
	}
	return true
}

func (r *logLoad) rebuildEpochs() error {
	r.logger().Warn("rebuilding leader epochs from the log, as their checkpoint is missing, damaged or stale")
	r.epochs, r.epochsDirty = nil, true
	return r.scan(r.start, r.end, func(b batch.Batch) error {
		r.epochs.Assign(b.LeaderEpoch(), b.BaseOffset())
		return r.ctx.Err()
	})
}

// scan visits the batches that reach from and start below to. The caller keeps segments from being removed.
func (l *Log) scan(from, to int64, visit func(batch.Batch) error) error {
	segments := l.segmentList()
	for _, s := range segments[holding(segments, from):] {
		if max(s.Base(), from) >= to {
			break
		}
		for b, err := range s.Batches(from) {
			if err != nil || b.BaseOffset() >= to {
				return err
			}
			if err := visit(b); err != nil {
				return err
			}
		}
	}
	return nil
}

// catchUpProducers brings the producer state from one offset to a later one,
// by way of the newest sound snapshot in between.
func (l *Log) catchUpProducers(from, to int64) error {
	for _, offset := range slices.Backward(l.snapshots) {
		if offset > to || offset <= from {
			continue
		}
		if loaded, err := l.loadSnapshot(offset); err != nil {
			return err
		} else if loaded {
			from = offset
			break
		}
	}
	err := l.scan(from, to, func(b batch.Batch) error {
		l.applyToProducers(b, nil)
		return nil
	})
	l.producers.SkipTo(to)
	return err
}

// loadSnapshot takes the producer state from a snapshot, or removes that if it is damaged.
func (l *Log) loadSnapshot(offset int64) (loaded bool, err error) {
	data, err := vfs.ReadFile(l.dir.fs, l.snapshotPath(offset))
	if err != nil {
		return false, err
	}
	entries, err := producers.DecodeSnapshot(data)
	if err != nil {
		l.logger().Warn("removing a damaged producer snapshot; the log is replayed instead", "offset", offset, "error", err)
		_, err := l.removeSnapshots(func(at int64) bool { return at == offset })
		return false, err
	}
	info, err := l.dir.fs.Stat(l.snapshotPath(offset))
	if err != nil {
		return false, err
	}
	l.setProducers(producers.RestoreAt(entries, offset, info.ModTime.UnixMilli()))
	return true, nil
}
