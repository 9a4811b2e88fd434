package recovery

import (
	"errors"
	"io/fs"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/epochs"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/segment/batch"
)

// readSideFiles reads the topic id and the leader epochs, and reports whether the epochs could be understood.
func (r *loader) readSideFiles() (epochsRead bool, err error) {
	data, err := logdir.ReadText(r.Segments.FS, r.Segments.File(logdir.MetadataFile))
	if err == nil {
		if r.result.TopicID, err = logdir.DecodeMetadata(data); err != nil {
			r.Logger.Warn("ignoring a damaged partition.metadata; the log will take the next topic id it is given", "error", err)
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	data, err = logdir.ReadText(r.Segments.FS, r.Segments.File(logdir.EpochCheckpoint))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	history, err := epochs.Decode(data)
	r.Epochs.Set(history, false)
	return err == nil, nil
}

// restoreState derives the rest of a log's state, once its segments are loaded.
func (r *loader) restoreState(epochsRead bool) error {
	r.result.Start = max(r.stored.Start, r.list()[0].Base())
	synced := max(min(r.stored.RecoveryPoint, r.end()), r.list()[0].Base())
	if r.opts.Clean {
		synced = r.end()
	} else if synced > r.stored.RecoveryPoint {
		// Only the first segment's name says so, and a killed process may have left that in the kernel's cache.
		if err := r.Segments.SyncDir(); err != nil {
			return err
		}
	}
	r.Flusher.SetSynced(synced)
	if r.stored.CleanedTo <= r.end() {
		r.result.CleanedTo = r.stored.CleanedTo
	}
	if err := errors.Join(r.Producers.Snapshots.DropAbove(r.end()), r.Producers.CatchUp(r.producersAt, r.end())); err != nil {
		return err
	}
	if err := r.removeStraySnapshots(); err != nil {
		return err
	}
	if !epochsRead || !r.epochsMatch() {
		if err := r.rebuildEpochs(); err != nil {
			return err
		}
	}
	r.Epochs.TrimEnd(r.end() + 1)
	r.Epochs.TrimStart(r.list()[0].Base())
	r.Segments.ActiveSince = time.Now()
	if r.list().Last().Size() == 0 {
		return nil
	}
	modified, err := r.list().Last().ModTime()
	if err == nil && modified.Before(r.Segments.ActiveSince) {
		r.Segments.ActiveSince = modified
	}
	return err
}

// removeStraySnapshots removes those that are neither at a segment's base nor the newest.
func (r *loader) removeStraySnapshots() error {
	all := r.Producers.Snapshots.Offsets()
	return r.Producers.Snapshots.Remove(func(offset int64) bool {
		return r.list().At(offset).Base() != offset && offset != all[len(all)-1]
	})
}

// epochsMatch checks the history against the last batch of each segment that it was not derived from.
func (r *loader) epochsMatch() bool {
	for s, epoch := range r.lastEpochs {
		if epoch >= 0 && s.End() > r.result.Start && r.Epochs.At(s.End()-1) != epoch {
			return false
		}
	}
	return true
}

func (r *loader) rebuildEpochs() error {
	r.Logger.Warn("rebuilding leader epochs from the log, as their checkpoint is missing, damaged or stale")
	r.Epochs.Set(nil, true)
	return r.list().Scan(r.result.Start, r.end(), func(b batch.Batch) error {
		r.Epochs.Assign(b.LeaderEpoch(), b.BaseOffset())
		return r.ctx.Err()
	})
}

// reconcileAbortFlags catches up with a crash, a repair, or a time under Kafka.
func (r *loader) reconcileAbortFlags() {
	_ = r.files.remove(logdir.AbortFlagSuffix, func(base int64) bool {
		s := r.list().At(base)
		return s.Base() != base || !s.HasAborts()
	})
	for _, s := range r.list() {
		if !r.files.Has(s.Base(), logdir.AbortFlagSuffix) {
			r.Segments.AddAbortFlag(s)
		}
	}
}
