package flush

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
)

// Plan is the changes that one flush makes durable.
type Plan struct {
	Commit vfs.Commit
	// Incomplete says why side files could not be written. The batches are synced regardless.
	Incomplete error

	flusher       *Flusher
	end           int64   // The synced offset afterwards.
	rolled        int     // How many rolled segments are then done with.
	snapshots     []int64 // The snapshots written.
	names, epochs bool    // What to mark dirty again if the plan is not carried out.

	removed atomic.Pointer[segment.ReadError] // A file of batches that the commit found gone.
}

// plan covers the rolled segments.
func (f *Flusher) plan() *Plan {
	f.mu.Lock()
	rolled := f.rolled
	p := &Plan{Commit: vfs.Commit{FS: f.segments.FS}, flusher: f, end: f.Synced(), rolled: len(rolled), names: f.namesDirty}
	f.namesDirty = false
	f.mu.Unlock()

	p.Commit.OnRemoved = p.noteRemoved
	if p.names {
		p.Commit.SyncDir(f.segments.Dir())
	}
	for _, r := range rolled {
		r.segment.SyncIn(&p.Commit)
		p.end = max(p.end, r.next)
	}
	if len(rolled) > 0 {
		p.addEpochs()
	}
	for _, r := range rolled {
		if r.snapshot != nil {
			p.addSnapshot(r.next, r.snapshot)
		}
	}
	return p
}

// noteRemoved keeps a removed file from failing the other logs of a shared commit. An index is rebuilt when it is missed.
func (p *Plan) noteRemoved(path string, err error) {
	if strings.HasSuffix(path, segment.LogSuffix) {
		p.removed.Store(&segment.ReadError{Path: path, Err: err})
	}
}

// PlanAll covers the batches of the active segment too. It needs the turn.
func (f *Flusher) PlanAll() *Plan {
	active := f.segments.Active() // Taken first, as in Flush.
	end := active.End()
	p := f.plan()
	active.SyncBatchesIn(&p.Commit)
	p.end = max(p.end, end)
	return p
}

// PlanSideFiles covers the rolled segments and the leader epochs. It needs the turn.
func (f *Flusher) PlanSideFiles() *Plan {
	p := f.plan()
	if !p.epochs {
		p.addEpochs()
	}
	return p
}

// PlanSeal plans to leave the log as a clean stop does. The caller has the log to itself.
func (f *Flusher) PlanSeal() *Plan {
	set := f.segments
	var sealErr error
	if set.Changed {
		sealErr = set.Seal()
	}
	p := f.plan()
	p.end = set.Active().End()
	if sealErr != nil { // Indexes can be rebuilt, but the batches are still worth syncing.
		set.Active().SyncBatchesIn(&p.Commit)
		p.Incomplete = errors.Join(p.Incomplete, sealErr)
		return p
	}
	if set.Changed {
		set.Active().SyncIn(&p.Commit)
		p.Commit.SyncDir(set.Dir())
	}
	p.addEpochs()
	if !f.producers.Snapshots.Has(p.end) && p.end > set.List()[0].Base() {
		p.addSnapshot(p.end, producers.EncodeSnapshot(f.producers.Snapshot()))
	}
	return p
}

func (p *Plan) addEpochs() {
	history, dirty := p.flusher.epochs.TakeDirty()
	p.epochs = p.epochs || dirty
	if dirty && p.Incomplete == nil {
		p.Incomplete = p.Commit.Replace(p.flusher.segments.File(logdir.EpochCheckpoint), history.Encode())
	}
}

// addSnapshot relies on a snapshot taking its name last, so that its presence vouches for all that is below it.
func (p *Plan) addSnapshot(offset int64, data []byte) {
	if p.Incomplete != nil || slices.Contains(p.snapshots, offset) {
		return
	}
	p.Incomplete = p.Commit.Replace(p.flusher.producers.Snapshots.Path(offset), data)
	if p.Incomplete == nil {
		p.snapshots = append(p.snapshots, offset)
	}
}

// Run carries the plan out by itself.
func (p *Plan) Run() error { return p.Finish(p.Commit.Run()) }

// Finish records the outcome of the commit, and returns that of the plan. Side files that found no room are no error.
func (p *Plan) Finish(err error) error {
	f := p.flusher
	if err == nil && !vfs.IsFull(p.Incomplete) {
		err = p.Incomplete
	}
	if removed := p.removed.Load(); err == nil && removed != nil {
		err = removed
	}
	failed := err != nil || p.Incomplete != nil
	if failed && p.epochs {
		f.epochs.MarkDirty()
	}
	if err == nil {
		f.producers.Snapshots.Add(p.snapshots...)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if failed {
		f.namesDirty = f.namesDirty || p.names
	} else {
		f.rolled = slices.Delete(f.rolled, 0, p.rolled)
	}
	if err == nil {
		f.advanceLocked(p.end)
	}
	return err
}
