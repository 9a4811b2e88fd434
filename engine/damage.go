package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/engine/internal/scrub"
	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/segment"
)

// Damage is a stretch of a log that cannot be read. Reads stop before it, and fail with ErrCorruptLog inside it.
type Damage struct {
	From, To    int64 // Offsets; To is the first after the stretch.
	Path, Cause string
}

// damageState is what a log remembers of damage, beside the holes that its segments know.
type damageState struct {
	scrub scrub.State
	// firstSeen stands in for the last pass of a log that has had none; see ScrubStatus.
	firstSeen atomic.Pointer[time.Time]
	// present is set while a segment has holes, or the rest says so.
	present atomic.Bool
	// unsealed is set while sealAboveHoles has yet to succeed.
	unsealed atomic.Bool

	// The log's upkeep guards these.
	noted     layout.DamageNote // What the file holds.
	announced []Damage          // What OnDamage was last called for.
}

// Damage lists the stretches above the log's start that are known to be damaged, in order.
// It never waits for the disk.
func (l *Log) Damage() (all []Damage) {
	if !l.damage.present.Load() {
		return nil
	}
	start := l.Bounds().Start
	for _, h := range l.holes() {
		if h.To > start {
			path := l.local.Segments.Path(h.Base, segment.LogSuffix)
			all = append(all, Damage{From: max(h.From, start), To: h.To, Path: path, Cause: h.Cause})
		}
	}
	return all
}

func (l *Log) holes() (note layout.DamageNote) {
	for _, s := range l.list() {
		for _, h := range s.Holes() {
			note = append(note, layout.NotedHole{Base: s.Base(), Size: s.Size(), Hole: h})
		}
	}
	return note
}

// publishDamage brings the file and OnDamage up to date with the segments. It needs the log's upkeep.
func (l *Log) publishDamage() (err error) {
	state, note := &l.damage, l.holes()
	state.present.Store(true)
	if !slices.Equal(note, state.noted) {
		if err = l.checkPresent(); err == nil {
			err = note.Write(l.dir.fs, l.local.Segments.Dir())
		}
		if err == nil {
			state.noted = note
		}
	}
	if all := l.Damage(); !slices.Equal(all, state.announced) {
		for _, d := range all {
			if !slices.Contains(state.announced, d) {
				l.dir.scrubbing.found.Add(1)
				l.local.Logger.Error("a log is damaged", "from", d.From, "to", d.To-1, "segment", d.Path, "cause", d.Cause)
			}
		}
		state.announced = all
		if notify := l.dir.engine.opts.OnDamage; notify != nil {
			notify(l)
		}
	}
	state.present.Store(len(note) > 0 || len(state.noted) > 0)
	return ignoreFull(l.dir.fault(err))
}

// publishDamage tells of the damage that retention, truncation and deleted records have taken away.
// It also makes up for the notes and seals that have failed.
func (d *directory) publishDamage(ctx context.Context, _ time.Time) (err error) {
	for _, l := range d.logList() {
		if l.damage.unsealed.Load() && l.check() == nil {
			err = errors.Join(err, l.exclusively(l.sealAgain))
		}
		if l.damage.present.Load() {
			err = errors.Join(err, l.tryUpkeep(ctx, func(context.Context) error { return l.publishDamage() }))
		}
	}
	return err
}

// loadDamage has what the last process noted checked again, as another program may have been at the files since.
func (l *Log) loadDamage(noted layout.DamageNote) {
	l.damage.noted = noted
	for _, h := range slices.Concat(noted, l.holes()) {
		l.damage.present.Store(true)
		l.Replica().suspectSegment(h.Base)
	}
}

// holeBelow returns the last hole that begins below offset, if the producers' state cannot be replayed up to there.
func (l *Log) holeBelow(offset int64) (hole segment.Hole, inTheWay bool) {
	if !l.damage.present.Load() {
		return hole, false
	}
	for _, h := range slices.Backward(l.holes()) {
		if h.From < offset {
			spares := func(snapshot int64) bool { return h.To <= snapshot && snapshot <= offset }
			return h.Hole, !slices.ContainsFunc(l.local.Producers.Snapshots.Offsets(), spares)
		}
	}
	return hole, false
}

// truncateAbove is truncate with a hole in the way. It never cuts below offset instead: any record there may be
// committed, whatever a follower's high watermark says, and the log would show no sign of the loss.
func (l Replica) truncateAbove(h segment.Hole, offset int64) error {
	start := l.Bounds().Start
	if offset <= start {
		return l.resetKeepingProducers(offset)
	}
	if h.To > start {
		return fmt.Errorf("%w: %s cannot be truncated to %d until offsets %d to %d are mended",
			ErrCorruptLog, l.partition, offset, max(h.From, start), h.To-1)
	}
	// Deleted records cannot be mended, so only the memory knows their producers.
	if err := l.saveSnapshot(h.To, producers.EncodeSnapshot(l.local.Producers.SnapshotBelow(h.To))); err != nil {
		return err
	}
	return l.truncate(offset)
}

// resetKeepingProducers is reset for a log that had the batches below start. It needs the log exclusively.
func (l Replica) resetKeepingProducers(start int64) error {
	known := l.local.Producers.SnapshotBelow(start)
	if err := l.reset(start); err != nil {
		return err
	}
	l.local.Producers.Restore(known, start, time.Now())
	l.mu.Lock()
	l.resetStabilityLocked()
	l.mu.Unlock()
	return ignoreFull(l.saveSnapshot(start, producers.EncodeSnapshot(known)))
}

// sealAboveHoles leaves recovery no reason to read a damaged segment, which it could not get past.
// If it fails, directory.publishDamage tries again. It needs the log exclusively.
func (l *Log) sealAboveHoles() error {
	l.damage.unsealed.Store(true)
	if len(l.active().Holes()) > 0 {
		if err := l.roll(l.end); err != nil {
			return err
		}
	}
	if err := cmp.Or(l.flush(true), l.seal()); err != nil {
		return err
	}
	err := l.dir.checkpoint(logdir.RecoveryPointCheckpoint)
	l.damage.unsealed.Store(err != nil)
	return err
}

func (l *Log) sealAgain() error {
	if err := l.checkPresent(); err != nil {
		return err
	}
	return ignoreFull(l.sealAboveHoles())
}

// checkPresent takes the log out of service if somebody has removed its directory, before a write there can take
// the whole log directory offline. The caller keeps the engine from renaming it.
func (l *Log) checkPresent() error {
	if err := l.check(); err != nil {
		return err
	}
	dir := l.local.Segments.Dir()
	if _, err := l.dir.fs.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return l.abandon(fmt.Errorf("%w: %s was moved or removed", ErrCorruptLog, dir))
	}
	return nil
}

// readFault is directory.fault for work that reads segments. It has the one that failed checked.
func (l *Log) readFault(err error) error {
	damage, damaged := errors.AsType[*segment.DamageError](err)
	failure, failed := errors.AsType[*segment.ReadError](err)
	switch {
	case damaged && !damage.Known:
		l.suspectFile(damage.Path)
	case failed && segments.IsUnreadable(err):
		l.suspectFile(failure.Path)
	case errors.Is(err, index.ErrCorrupt):
		l.dir.scrubbing.request(l)
	}
	return l.dir.fault(err)
}

func (l *Log) suspectFile(path string) {
	if base, _, ok := segment.ParseName(filepath.Base(path)); ok {
		l.Replica().suspectSegment(base)
	}
}
