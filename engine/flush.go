package engine

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
)

// durability is what of a log has reached the disk. It is guarded by Log.mu.
type durability struct {
	synced   int64 // Batches below this offset survive a power cut.
	lastSync time.Time
	// One goroutine at a time has the turn to sync.
	syncing   bool
	syncEnded sync.Cond

	rolled      []rolledSegment // Oldest first.
	namesDirty  bool            // The partition's directory needs a sync.
	epochsDirty bool
	snapshots   []int64 // The offsets of the snapshot files, rising. Changed only with the turn to sync.
}

// rolledSegment is a sealed segment whose files have yet to be synced.
type rolledSegment struct {
	segment  *segment.Segment
	next     int64  // The base of the segment after it.
	snapshot []byte // The producer state at next.
}

// everything is an offset that is never synced.
const everything = math.MaxInt64

func (d *durability) noteEpochs(changed bool) { d.epochsDirty = d.epochsDirty || changed }

// recoveryPoint is below any segment whose side files may be incomplete.
func (d *durability) recoveryPoint() int64 {
	if len(d.rolled) > 0 {
		return min(d.synced, d.rolled[0].next)
	}
	return d.synced
}

// isRolled reports whether a closed segment has yet to be flushed.
func (l *Log) isRolled(s *segment.Segment) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.rolled) > 0 && l.rolled[0].segment.Base() <= s.Base()
}

// beginSync waits for the turn to sync, and gives up once offsets below end are synced.
func (l *Log) beginSync(end int64) (myTurn bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.syncing && l.synced < end {
		l.syncEnded.Wait()
	}
	if l.synced >= end {
		return false
	}
	l.syncing = true
	return true
}

func (l *Log) endSync() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.syncing = false
	l.syncEnded.Broadcast()
}

// Sync returns once the offsets below end are on disk. Callers that wait at the
// same time share one fsync, and appends go on meanwhile.
func (l *Log) Sync(end int64) error {
	if !l.beginSync(end) {
		return nil
	}
	defer l.endSync()
	if err := l.flush(true); err != nil {
		return err
	}
	if reached := l.Bounds().End; reached < end {
		return fmt.Errorf("%w: cannot sync %s up to %d, as it ends at %d", ErrOffsetOutOfRange, l.partition, end, reached)
	}
	return nil
}

// flushRolled syncs the segments that have been rolled.
func (l *Log) flushRolled() error {
	l.beginSync(everything)
	defer l.endSync()
	return l.flush(false)
}

// flushIfDue is the background's share of syncing.
func (l *Log) flushIfDue(now time.Time) error {
	config := l.config.Load()
	l.mu.Lock()
	overdue := l.synced < l.end && now.Sub(l.lastSync) >= config.FlushInterval
	idle := !overdue && len(l.rolled) == 0 || l.unusable != nil
	l.mu.Unlock()
	if idle {
		return nil
	}
	l.beginSync(everything)
	defer l.endSync()
	return l.flush(overdue)
}

// flush syncs the rolled segments, and the active one if asked. The caller has the turn to sync.
func (l *Log) flush(withActive bool) error {
	l.mu.Lock()
	err, active, end := l.checkLocked(), l.active(), l.end
	simple := len(l.rolled) == 0 && !l.namesDirty
	l.mu.Unlock()
	if err != nil || simple && !withActive {
		return err
	}
	if report := l.dir.engine.opts.OnSync; report != nil {
		defer func(began time.Time) { report(time.Since(began)) }(time.Now())
	}
	if !simple {
		f := l.planFlush(withActive)
		return l.finishFlush(f, f.commit.Run())
	}
	if err := active.Sync(); err != nil {
		return l.dir.fault(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advanceSyncedLocked(end)
	return nil
}

func (l *Log) advanceSyncedLocked(offset int64) {
	if offset > l.synced {
		l.synced, l.lastSync = offset, time.Now()
		l.followLocked()
	}
}

// flushPlan is the changes that one flush makes durable.
type flushPlan struct {
	commit    vfs.Commit
	end       int64   // The synced offset afterwards.
	rolled    int     // How many rolled segments are then done with.
	snapshots []int64 // The snapshots written.
	// incomplete says why side files could not be written. The batches are synced regardless.
	incomplete    error
	names, epochs bool // What to mark dirty again if the plan is not carried out.
}

func (l *Log) planFlush(withActive bool) *flushPlan {
	l.mu.Lock()
	f := &flushPlan{commit: vfs.Commit{FS: l.dir.fs}, end: l.synced, rolled: len(l.rolled), names: l.namesDirty}
	rolled, active, end, path := l.rolled, l.active(), l.end, l.path
	l.namesDirty = false
	l.mu.Unlock()

	if f.names {
		f.commit.SyncDir(path)
	}
	for _, r := range rolled {
		r.segment.SyncIn(&f.commit)
		f.end = max(f.end, r.next)
	}
	if withActive {
		active.SyncBatchesIn(&f.commit)
		f.end = end
	}
	if len(rolled) > 0 {
		l.planEpochs(f)
	}
	for _, r := range rolled {
		l.planSnapshot(f, r.next, r.snapshot)
	}
	return f
}

func (l *Log) planEpochs(f *flushPlan) {
	l.mu.Lock()
	history, dirty := slices.Clone(l.epochs), l.epochsDirty
	l.epochsDirty = false
	l.mu.Unlock()
	f.epochs = f.epochs || dirty
	if dirty && f.incomplete == nil {
		f.incomplete = f.commit.Replace(filepath.Join(l.path, logdir.EpochCheckpoint), history.Encode())
	}
}

// planSnapshot adds a snapshot. It takes its name last, so its presence vouches for all that is below it.
func (l *Log) planSnapshot(f *flushPlan, offset int64, data []byte) {
	if f.incomplete != nil || slices.Contains(f.snapshots, offset) {
		return
	}
	if f.incomplete = f.commit.Replace(l.snapshotPath(offset), data); f.incomplete == nil {
		f.snapshots = append(f.snapshots, offset)
	}
}

func (l *Log) snapshotPath(offset int64) string {
	return segment.Path(l.path, offset, logdir.SnapshotSuffix)
}

// finishFlush records the outcome of a plan.
func (l *Log) finishFlush(f *flushPlan, err error) error {
	if err == nil && f.incomplete != nil && !vfs.IsFull(f.incomplete) {
		err = f.incomplete
	}
	err = l.dir.fault(err)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil || f.incomplete != nil {
		l.namesDirty = l.namesDirty || f.names
		l.noteEpochs(f.epochs)
	} else if l.rolled = l.rolled[f.rolled:]; len(l.rolled) == 0 {
		l.rolled = nil
	}
	if err != nil {
		return err
	}
	for _, offset := range f.snapshots {
		if i, found := slices.BinarySearch(l.snapshots, offset); !found {
			l.snapshots = slices.Insert(l.snapshots, i, offset)
		}
	}
	l.advanceSyncedLocked(f.end)
	return nil
}

// planSeal plans to leave the log as a clean stop does. The caller has the log to itself.
func (l *Log) planSeal() *flushPlan {
	active := l.active()
	if l.changed {
		if err := active.Seal(); err != nil {
			// Indexes can be rebuilt, but the batches are still worth syncing.
			f := l.planFlush(true)
			f.incomplete = errors.Join(f.incomplete, err)
			return f
		}
		l.addAbortFlag(active)
	}
	f := l.planFlush(false)
	f.end = l.end
	if l.changed {
		active.SyncIn(&f.commit)
		f.commit.SyncDir(l.path)
	}
	l.planEpochs(f)
	if !slices.Contains(l.snapshots, l.end) && l.end > l.segments[0].Base() {
		l.planSnapshot(f, l.end, producers.EncodeSnapshot(l.producers.Snapshot()))
	}
	return f
}

// removeSnapshots erases the snapshots that doomed selects. The caller has the turn to sync.
func (l *Log) removeSnapshots(doomed func(offset int64) bool) (removed bool, err error) {
	var kept []int64
	for _, offset := range l.snapshots {
		if err != nil || !doomed(offset) {
			kept = append(kept, offset)
		} else if err = vfs.RemoveIfPresent(l.dir.fs, l.snapshotPath(offset)); err != nil {
			kept = append(kept, offset)
		}
	}
	removed = len(kept) < len(l.snapshots)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.snapshots = kept
	return removed, err
}
