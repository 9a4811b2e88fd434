package engine

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// logLoad is the loading of one log, which nobody else can see yet.
type logLoad struct {
	*Log
	ctx    context.Context
	stored logMarks
	clean  bool
	// recoveredEnd is where the log ended when an interrupted recovery finished with it, or -1.
	recoveredEnd int64
	// unvouchedFrom is where the log's files may be incomplete after a crash, as far as is known yet.
	unvouchedFrom int64

	files *partitionFiles
	saved time.Time // When progress was last saved.
	// producersAt is the offset up to which the producer state is known.
	producersAt int64
	lastEpochs  map[*segment.Segment]int32 // Of the segments whose epochs are taken from the checkpoint.
}

// load returns an error for which isDamage holds if the log must be set aside.
func (r *logLoad) load() (err error) {
	r.nameDurable.Store(r.clean) // After a crash, names may be in the kernel's cache only.
	r.jitter, r.producersAt, r.lastEpochs = rand.Float64(), -1, map[*segment.Segment]int32{}
	r.saved = time.Now()
	if r.files, err = r.tidy(); err != nil {
		return err
	}
	r.snapshots = r.files.Offsets(logdir.SnapshotSuffix)
	for _, base := range r.files.Offsets(segment.LogSuffix) {
		r.segments = append(r.segments, segment.New(r.dir.fs, r.path, base, ""))
	}
	epochsRead, err := r.readSideFiles()
	if err != nil {
		return err
	}
	if len(r.segments) > 0 {
		if err := r.loadSegments(); err != nil {
			return err
		}
		r.end = r.active().End()
		r.overruleLoneCheckpoint()
	}
	if r.losesSynced(r.end) {
		return r.endsEarly(r.path, r.end)
	}
	if len(r.segments) == 0 || r.end < r.stored.start {
		err = r.restartAt(r.stored.start)
	} else if err = r.checkForLosses(); err == nil {
		err = r.restoreState(epochsRead)
	}
	if err != nil {
		return err
	}
	r.purges.presume(r.end)
	r.reconcileAbortFlags()
	return r.ready()
}

// overruleLoneCheckpoint ignores an entry beyond the end when the other files of a clean stop
// agree with the log.
func (r *logLoad) overruleLoneCheckpoint() {
	if !r.clean || len(r.files.Offsets(logdir.RecoverSuffix)) > 0 {
		return
	}
	m := &r.stored
	var file string
	switch {
	case m.start > r.end && m.recoveryPoint == r.end:
		file = logdir.LogStartCheckpoint
	case m.recoveryPoint > r.end && r.files.ConfirmEnd(r.end, m.highWatermark):
		file = logdir.RecoveryPointCheckpoint
	default:
		return
	}
	r.logger().Warn("ignoring a checkpoint entry beyond the end of the log", "file", file, "offset", *m.in(file), "end", r.end)
	*m.in(file) = 0
}

// losesSynced reports whether a log that ended here would give out offsets that were synced before.
func (r *logLoad) losesSynced(end int64) bool {
	return r.stored.recoveryPoint > max(end, r.stored.start)
}

func (r *logLoad) endsEarly(path string, end int64) error {
	return fmt.Errorf("%w: %s ends at offset %d, but was synced up to %d", errSyncedDataMissing, path, end, r.stored.recoveryPoint)
}

// firstUnvouched returns the index of the first segment whose files may be incomplete.
func (r *logLoad) firstUnvouched() int {
	first := len(r.segments)
	if !r.clean && !r.alreadyRecovered() {
		point := r.stored.recoveryPoint
		first = holding(r.segments, point)
		// The point may have reached a segment's end before the roll; a snapshot shows that the flush followed.
		if first > 0 && r.segments[first].Base() == point && !slices.Contains(r.snapshots, point) {
			first--
		}
	}
	if ordered := r.files.Offsets(logdir.RecoverSuffix); len(ordered) > 0 {
		first = min(first, holding(r.segments, ordered[0]))
	}
	return first
}

func (r *logLoad) alreadyRecovered() bool {
	if r.recoveredEnd < 0 || r.recoveredEnd != r.stored.recoveryPoint {
		return false
	}
	// Kafka may have run since, and it does not know the file that said so.
	last := segment.New(r.dir.fs, r.path, r.active().Base(), "")
	defer last.Close()
	_, err := last.Load(false)
	return err == nil && last.End() == r.recoveredEnd
}

func (r *logLoad) loadSegments() error {
	if len(r.files.Offsets(logdir.RecoverSuffix)) > 0 { // The order must last as long as the work.
		if err := r.dir.fs.SyncDir(r.path); err != nil {
			return err
		}
	}
	first := r.firstUnvouched()
	if r.unvouchedFrom = r.active().Base(); first < len(r.segments) {
		r.unvouchedFrom = r.segments[first].Base()
		r.noteEpochs(r.epochs.TrimEnd(r.segments[first].Base()))
	}
	for i, s := range r.segments {
		if i == len(r.segments) {
			break // The one before was torn, and the rest have been cut.
		}
		if i >= first {
			if err := r.recoverSegment(i, true); err != nil {
				return err
			}
			continue
		}
		epoch, err := s.Load(r.files.Has(s.Base(), segment.AbortIndexSuffix) || r.files.Has(s.Base(), logdir.AbortFlagSuffix))
		if err == nil && i+1 < len(r.segments) && s.End() > r.segments[i+1].Base() {
			err = &segment.DamageError{Path: s.Path(), Position: s.Size(), Cause: errors.New("it overlaps the next segment")}
		}
		if isDamage(err) {
			r.logger().Warn("rebuilding a segment's indexes", "cause", err)
			if err = r.orderRecovery(s); err == nil {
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

// orderRecovery makes sure that the next start comes back to a segment, whatever the checkpoints say.
func (r *logLoad) orderRecovery(s *segment.Segment) error {
	r.files.Add(s.Base(), logdir.RecoverSuffix)
	return r.writeOrder(s.Base())
}

func (r *logLoad) writeOrder(offset int64) error {
	if err := vfs.WriteFile(r.dir.fs, segment.Path(r.path, offset, logdir.RecoverSuffix), nil); err != nil {
		return err
	}
	return r.dir.fs.SyncDir(r.path)
}

// recoverSegment checks every batch of the ith segment and rebuilds what derives from them.
func (r *logLoad) recoverSegment(i int, withEpochs bool) error {
	base := r.segments[i].Base()
	if !r.files.Has(base, segment.AbortIndexSuffix) {
		return r.rebuildSegment(i, withEpochs)
	}
	path := segment.Path(r.path, base, segment.AbortIndexSuffix)
	aborts, err := vfs.ReadFile(r.dir.fs, path)
	if err != nil {
		return err
	}
	err = r.rebuildSegment(i, withEpochs)
	if isDamage(err) {
		// If the damaged batch is an abort marker, only the old index can tell a repair so.
		if err := vfs.ReplaceFile(r.dir.fs, path, aborts); err != nil && !vfs.IsFull(err) {
			return err
		}
	}
	return err
}

func (r *logLoad) rebuildSegment(i int, withEpochs bool) error {
	s := r.segments[i]
	if err := r.catchUpProducers(r.producersAt, s.Base()); err != nil {
		return err
	}
	limit := int64(math.MaxInt64)
	if i+1 < len(r.segments) {
		limit = r.segments[i+1].Base()
	}
	batches := 0
	tail, err := s.Rebuild(limit, r.config.Load().IndexIntervalBytes, func(b batch.Batch) error {
		r.applyToProducers(b, s)
		if withEpochs {
			r.noteEpochs(r.epochs.Assign(b.LeaderEpoch(), b.BaseOffset()))
		} else {
			r.lastEpochs[s] = b.LeaderEpoch()
		}
		if batches++; batches%256 == 0 {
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
	r.dir.engine.loading.segmentsRecovered.Add(1)
	r.producersAt, r.namesDirty = s.End(), true
	if i+1 == len(r.segments) {
		r.changed = true
		return s.Unreserve()
	}
	// A snapshot knows more than a replay, which misses what retention and compaction have removed.
	if slices.Contains(r.snapshots, limit) {
		if _, err := r.loadSnapshot(limit); err != nil {
			return err
		}
	}
	r.rolled = append(r.rolled, rolledSegment{segment: s, next: limit, snapshot: producers.EncodeSnapshot(r.producers.Snapshot())})
	if err := s.Seal(); vfs.IsFull(err) {
		return r.keepRecovering(s)
	} else if err != nil || !withEpochs {
		return err
	}
	return r.saveProgress()
}

// saveProgress now and then moves the recovery point past the segments that are done.
func (r *logLoad) saveProgress() error {
	if time.Since(r.saved) < r.dir.engine.opts.progressInterval {
		return nil
	}
	defer func() { r.saved = time.Now() }()
	if err := r.flush(false); err != nil {
		return err
	}
	r.stored.recoveryPoint = max(r.stored.recoveryPoint, r.recoveryPoint())
	r.logger().Info("recovering a long log", "offset", r.stored.recoveryPoint, "last_segment", r.active().Base())
	r.dir.setUnloaded(r.partition, r.stored)
	if err := r.dir.checkpoint(logdir.RecoveryPointCheckpoint); !errors.Is(err, ErrDiskFull) {
		return err
	}
	return nil
}

// keepRecovering leaves an order behind for a segment whose indexes found no room on the disk.
func (r *logLoad) keepRecovering(s *segment.Segment) error {
	r.files.pinned = true
	return r.orderRecovery(s)
}

// ready does what must be on disk before the log is appended to.
func (r *logLoad) ready() error {
	ordered := r.files.Offsets(logdir.RecoverSuffix)
	if len(ordered) > 0 {
		f := r.planSeal()
		if err := r.finishFlush(f, f.commit.Run()); err != nil {
			return err
		}
		if f.incomplete != nil || r.files.pinned {
			ordered = nil
		}
	}
	for _, base := range ordered {
		if err := r.dir.fs.Remove(segment.Path(r.path, base, logdir.RecoverSuffix)); err != nil {
			return err
		}
	}
	if !r.nameDurable.Load() {
		r.dir.setNew(r.Log, true)
	}
	if r.config.Load().syncsEveryAppend() && r.synced < r.end {
		if err := r.flush(true); err != nil {
			return err
		}
	}
	r.setHighWatermarkLocked(min(r.stored.highWatermark, r.end))
	r.followLocked()
	return nil
}
