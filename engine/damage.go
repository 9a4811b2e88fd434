package engine

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/engine/internal/scrub"
	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/index"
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
		if err = note.Write(l.dir.fs, l.local.Segments.Dir()); err == nil {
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
func (d *directory) publishDamage(ctx context.Context, _ time.Time) (err error) {
	for _, l := range d.logList() {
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

// cutAround returns where a truncation to offset has to cut: before any damage that it falls in. It fails if the
// producers' state could not be replayed up to there. The log would have to drop intact records to go on.
func (l *Log) cutAround(offset int64) (int64, error) {
	if !l.damage.present.Load() {
		return offset, nil
	}
	for _, h := range slices.Backward(l.holes()) {
		if h.From < offset && offset <= h.To {
			offset = h.From
		}
	}
	for _, d := range l.Damage() {
		spared := slices.ContainsFunc(l.local.Producers.Snapshots.Offsets(), func(at int64) bool { return d.To <= at && at <= offset })
		if d.To <= offset && !spared {
			return 0, fmt.Errorf("%w: %s cannot be truncated to %d until offsets %d to %d are mended",
				ErrCorruptLog, l.partition, offset, d.From, d.To-1)
		}
	}
	return offset, nil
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
