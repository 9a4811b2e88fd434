package recovery

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/engine/internal/resume"
	"github.com/millrace-broker/millrace/engine/internal/salvage"
	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// overruleCheckpoints ignores the entries beyond the end that the other files of a clean stop contradict.
func (r *loader) overruleCheckpoints() {
	m, end := &r.stored, r.end()
	stop := layout.CleanStop{Files: &r.files.Files, Start: m.Start, HighWatermark: m.HighWatermark, RecoveryPoint: m.RecoveryPoint}
	ignore := func(file string) {
		r.Logger.Warn("ignoring a checkpoint entry beyond the end of the log", "file", file, "offset", *m.In(file), "end", end)
		*m.In(file) = 0
	}
	if stop.OverrulesStart(end) {
		ignore(logdir.LogStartCheckpoint)
	}
	if stop.OverrulesRecoveryPoint(end) {
		ignore(logdir.RecoveryPointCheckpoint)
	}
}

// losesSynced reports whether a log that ended here would give out offsets that were synced before.
func (r *loader) losesSynced(end int64) bool {
	return r.stored.RecoveryPoint > max(end, r.stored.Start)
}

func (r *loader) endsEarly(path string, end int64) error {
	return fmt.Errorf("%w: %s ends at offset %d, but was synced up to %d", segments.ErrMissing, path, end, r.stored.RecoveryPoint)
}

// firstToRecover returns the index of the first segment whose files may be incomplete.
func (r *loader) firstToRecover() int {
	first := len(r.list())
	if !r.opts.Clean && !r.alreadyRecovered() {
		point := r.stored.RecoveryPoint
		first = r.list().Index(point)
		// The point may have reached a segment's end before the roll; a snapshot shows that the flush followed.
		if first > 0 && r.list()[first].Base() == point && !r.Producers.Snapshots.Has(point) {
			first--
		}
	}
	if marked := r.files.Offsets(logdir.RecoverSuffix); len(marked) > 0 {
		first = min(first, r.list().Index(marked[0]))
	}
	return first
}

func (r *loader) alreadyRecovered() bool {
	if !r.opts.Resumed || r.opts.RecoveredEnd != r.stored.RecoveryPoint {
		return false
	}
	// Kafka may have run since, and it does not know the file that said so.
	last := r.Segments.Segment(r.list().Last().Base(), "")
	defer last.Close()
	_, err := last.Load(false)
	return err == nil && last.End() == r.opts.RecoveredEnd
}

func (r *loader) loadSegments() error {
	if len(r.files.Offsets(logdir.RecoverSuffix)) > 0 {
		// Sync the directory, so that the .recover file survives a crash during recovery.
		if err := r.Segments.SyncDir(); err != nil {
			return err
		}
	}
	first, err := r.resumeFrom(r.firstToRecover())
	if err != nil {
		return err
	}
	r.recoverFrom = r.list().Last().Base()
	if first < len(r.list()) {
		r.recoverFrom = r.list()[first].Base()
		// The epoch at the very start stays: if all records were deleted, an election has nothing else to go by.
		r.Epochs.TrimEnd(max(r.checkedFrom(r.list()[first]), r.list()[0].Base()+1))
	}
	for i, s := range r.list() {
		if i == len(r.list()) {
			break // The one before was torn, and the rest have been cut.
		}
		if i >= first {
			if err := r.recoverSegment(i, true); err != nil {
				return err
			}
			continue
		}
		epoch, err := r.loadSegment(i)
		if err == nil && i+1 < len(r.list()) && s.End() > r.list()[i+1].Base() {
			err = &segment.DamageError{Path: s.Path(), Position: s.Size(), Cause: errors.New("it overlaps the next segment")}
		}
		if segments.IsDamage(err) {
			r.Logger.Warn("rebuilding a segment's indexes", "cause", err)
			s.SetHoles(nil)
			if err = r.markForRecovery(s); err == nil {
				err = r.recoverSegment(i, false)
			}
		} else {
			r.lastEpochs[s] = epoch
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// markForRecovery makes sure that the next start comes back to a segment, whatever the checkpoints say.
func (r *loader) markForRecovery(s *segment.Segment) error {
	r.files.Add(s.Base(), logdir.RecoverSuffix)
	return r.writeRecoverFile(s.Base())
}

func (r *loader) writeRecoverFile(offset int64) error {
	if err := vfs.WriteFile(r.Segments.FS, r.Segments.Path(offset, logdir.RecoverSuffix), nil); err != nil {
		return err
	}
	return r.Segments.SyncDir()
}

// recoverSegment checks the batches of the ith segment and rebuilds what derives from them.
func (r *loader) recoverSegment(i int, withEpochs bool) error {
	base := r.list()[i].Base()
	if !r.files.Has(base, segment.AbortIndexSuffix) {
		return r.rebuildSegment(i, withEpochs)
	}
	path := r.Segments.Path(base, segment.AbortIndexSuffix)
	aborts, _, err := salvage.ReadAborts(r.Segments.FS, path)
	if err != nil {
		return err
	}
	err = r.rebuildSegment(i, withEpochs)
	if segments.IsDamage(err) {
		// If the damaged batch is an abort marker, only the old index can tell a repair so.
		if err := vfs.ReplaceFile(r.Segments.FS, path, index.EncodeAborts(aborts...)); err != nil && !vfs.IsFull(err) {
			return err
		}
	}
	return err
}

func (r *loader) rebuildSegment(i int, withEpochs bool) error {
	s := r.list()[i]
	check, err := r.checkerFor(s)
	if err != nil {
		return err
	}
	limit, now, batches := r.limitOf(i), time.Now(), 0
	tail, err := check(limit, r.opts.IndexIntervalBytes, func(b batch.Batch) error {
		r.checkedWork += resume.Work(int64(len(b)), 1)
		r.Producers.Record(b, s, now)
		if withEpochs {
			r.Epochs.Assign(b.LeaderEpoch(), b.BaseOffset())
		} else {
			r.lastEpochs[s] = b.LeaderEpoch()
		}
		batches++
		if batches%256 == 0 {
			return r.ctx.Err()
		}
		return nil
	})
	if err == nil {
		err = r.judgeEnd(i, tail)
	}
	if err != nil {
		return err
	}
	r.opts.Recovered.Add(1)
	r.producersAt = s.End()
	r.Flusher.NamesChanged()
	if i+1 == len(r.list()) {
		r.Segments.Changed = true
		return s.Unreserve()
	}
	// A snapshot knows more than a replay, which misses what retention and compaction have removed.
	if r.Producers.Snapshots.Has(limit) {
		if _, err := r.Producers.LoadSnapshot(limit); err != nil {
			return err
		}
	}
	r.Flusher.Rolled(s, limit)
	if err := s.Seal(); vfs.IsFull(err) {
		return r.keepRecovering(s)
	} else if err != nil || !withEpochs {
		return err
	}
	return r.saveProgress()
}

// limitOf returns the offset that the batches of the ith segment must stay below.
func (r *loader) limitOf(i int) int64 {
	if i+1 < len(r.list()) {
		return r.list()[i+1].Base()
	}
	return math.MaxInt64
}

// saveProgress now and then moves the recovery point past the segments that are done.
func (r *loader) saveProgress() error {
	if r.opts.SaveProgress == nil || time.Since(r.saved) < r.opts.ProgressInterval {
		return nil
	}
	defer func() { r.saved = time.Now() }()
	if err := r.Flusher.Flush(false); err != nil {
		return err
	}
	r.stored.RecoveryPoint = max(r.stored.RecoveryPoint, r.Flusher.RecoveryPoint())
	r.Logger.Info("recovering a long log", "offset", r.stored.RecoveryPoint, "last_segment", r.list().Last().Base())
	return r.opts.SaveProgress(r.stored)
}

// keepRecovering leaves a .recover file for a segment whose indexes found no room on the disk.
func (r *loader) keepRecovering(s *segment.Segment) error {
	r.files.keepMarks = true
	return r.markForRecovery(s)
}

// removeRecoverFiles removes the .recover files, once the recovered segments are on disk.
func (r *loader) removeRecoverFiles() error {
	marked := r.files.Offsets(logdir.RecoverSuffix)
	if len(marked) == 0 {
		return nil
	}
	plan := r.Flusher.PlanSeal()
	if err := plan.Run(); err != nil || plan.Incomplete != nil || r.files.keepMarks {
		return err
	}
	return r.files.remove(logdir.RecoverSuffix, anyOffset)
}
