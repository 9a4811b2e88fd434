// Package flush knows what of one log has reached the disk, and syncs the rest.
//
// One goroutine at a time has the turn to sync, between [Flusher.Begin] and [Flusher.End].
// The log is appended to and rolled meanwhile.
package flush

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/epochs"
	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
)

// Everything is an offset that is never synced.
const Everything = math.MaxInt64

// Flusher syncs a log's segments, and writes the files that derive from them.
type Flusher struct {
	segments  *segments.Set
	epochs    *epochs.Cache
	producers *producers.Table

	synced atomic.Int64 // Batches below this offset survive a power cut. It changes under mu.

	mu         sync.Mutex // Never held during I/O, and nothing is locked under it.
	lastSync   time.Time
	syncing    bool
	insisting  int // How many wait in Begin(Everything).
	syncEnded  sync.Cond
	rolled     []rolledSegment // Oldest first.
	namesDirty bool            // The partition's directory needs a sync.
}

// rolledSegment is a sealed segment whose files have yet to be synced.
type rolledSegment struct {
	segment  *segment.Segment
	next     int64  // The base of the segment after it.
	snapshot []byte // The producer state at next, or nil if none was due.
}

// New returns a Flusher for which nothing is synced.
func New(set *segments.Set, cache *epochs.Cache, table *producers.Table) *Flusher {
	f := &Flusher{segments: set, epochs: cache, producers: table, lastSync: time.Now()}
	f.syncEnded.L = &f.mu
	return f
}

// Synced returns the offset below which batches survive a power cut.
func (f *Flusher) Synced() int64 { return f.synced.Load() }

// SetSynced is for whoever has the log to itself.
func (f *Flusher) SetSynced(offset int64) { f.synced.Store(offset) }

// RecoveryPoint is below any segment whose side files may be incomplete.
func (f *Flusher) RecoveryPoint() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.rolled) > 0 {
		return min(f.Synced(), f.rolled[0].next)
	}
	return f.Synced()
}

// Overdue reports whether offsets below end are unsynced, and the last sync is at least interval ago.
func (f *Flusher) Overdue(end int64, interval time.Duration, now time.Time) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.Synced() < end && now.Sub(f.lastSync) >= interval
}

// Rolled queues a sealed segment with the present producer state, before the one at next becomes active.
func (f *Flusher) Rolled(s *segment.Segment, next int64) {
	rolled := rolledSegment{segment: s, next: next, snapshot: f.producers.SnapshotAtRoll(s.Size())}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.rolled = append(f.rolled, rolled)
	f.namesDirty = true
}

// NamesChanged has the next flush sync the directory.
func (f *Flusher) NamesChanged() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.namesDirty = true
}

// RolledBelow reports whether a closed segment that begins below offset has yet to be flushed.
func (f *Flusher) RolledBelow(offset int64) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.rolled) > 0 && f.rolled[0].segment.Base() < offset
}

// KeepRolled drops from the queue all but the segments that end above from and no later than to. It needs the turn.
func (f *Flusher) KeepRolled(from, to int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.rolled = slices.DeleteFunc(slices.Clone(f.rolled), func(r rolledSegment) bool {
		return r.next <= from || r.next > to
	})
}

// Begin waits for the turn to sync, and gives up once offsets below end are synced.
// Those who never give up go first, or a steady load of syncs would keep them waiting for ever.
func (f *Flusher) Begin(end int64) (myTurn bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if end == Everything {
		f.insisting++
		defer func() { f.insisting-- }()
	}
	for (f.syncing || end != Everything && f.insisting > 0) && f.Synced() < end {
		f.syncEnded.Wait()
	}
	if f.Synced() >= end {
		return false
	}
	f.syncing = true
	return true
}

// TryBegin takes the turn to sync if nobody has it.
func (f *Flusher) TryBegin() (myTurn bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	myTurn, f.syncing = !f.syncing, true
	return myTurn
}

// End gives up the turn.
func (f *Flusher) End() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.syncing = false
	f.syncEnded.Broadcast()
}

// Behind reports whether more than the active segment's batches has yet to be synced.
func (f *Flusher) Behind() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.rolled) > 0 || f.namesDirty
}

// Flush syncs the rolled segments, and the active one if asked. It needs the turn.
func (f *Flusher) Flush(withActive bool) error {
	if !withActive {
		return f.plan().Run()
	}
	active := f.segments.Active() // Taken first: whatever was active before it is in the queue by now.
	end := active.End()
	if f.Behind() {
		return f.PlanAll().Run()
	}
	if err := active.Sync(); vfs.IsRemoved(err) {
		return &segment.ReadError{Path: active.Path(), Err: err}
	} else if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.advanceLocked(end)
	return nil
}

func (f *Flusher) advanceLocked(offset int64) {
	if offset > f.Synced() {
		f.synced.Store(offset)
		f.lastSync = time.Now()
	}
}
