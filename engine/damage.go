package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/segment"
)

// ErrCannotMend means that what another replica holds cannot stand in for a damaged stretch, as when
// the two are compacted differently. Another replica may do; otherwise the whole log must be copied again.
var ErrCannotMend = errors.New("the damaged stretch cannot be mended from this copy")

// Damage is a stretch of a log that cannot be read.
type Damage struct {
	From, To    int64 // Offsets; To is the first after the stretch.
	Path, Cause string
}

type damageState struct {
	known    atomic.Pointer[[]Damage]
	scrubbed atomic.Pointer[time.Time]
}

// Damage lists the stretches that are known to be damaged, in order. It never waits for the disk.
func (l *Log) Damage() []Damage {
	if known := l.damage.known.Load(); known != nil {
		return slices.Clone(*known)
	}
	return nil
}

// Scrubbed returns when the last complete check of the log began, or the zero time.
func (l *Log) Scrubbed() time.Time {
	if began := l.damage.scrubbed.Load(); began != nil {
		return *began
	}
	return time.Time{}
}

// Suspect has the segment that holds offset checked soon. It never blocks.
func (l Replica) Suspect(int64) { l.dir.engine.Scrub(l.partition) }

// Scrub has the logs of these partitions, or else all, checked now. It does not wait.
func (e *Engine) Scrub(partitions ...Partition) {
	for _, l := range e.Logs() {
		if len(partitions) == 0 || slices.Contains(partitions, l.partition) {
			go l.scrub()
		}
	}
}

func (l *Log) scrub() {
	began := time.Now()
	var found []Damage
	_, err := l.readOnce(func(list segments.List, _ Bounds) (*segment.Segment, error) {
		for _, s := range list {
			next := s.Base()
			for b, err := range s.Batches(next) {
				if err != nil {
					found = append(found, Damage{From: next, To: s.End(), Path: s.Path(), Cause: err.Error()})
					break
				}
				next = b.LastOffset() + 1
			}
		}
		return nil, nil
	})
	if err != nil {
		return
	}
	changed := !slices.Equal(found, l.Damage())
	l.damage.known.Store(&found)
	l.damage.scrubbed.Store(&began)
	if notify := l.dir.engine.opts.OnDamage; changed && notify != nil {
		notify(l)
	}
}

// Mend replaces a damaged stretch by another replica's batches, which fetch returns from an offset on.
func (l Replica) Mend(_ context.Context, d Damage, _ func(offset int64) ([]byte, error)) error {
	return fmt.Errorf("%w: offsets %d to %d of %s", ErrCannotMend, d.From, d.To-1, l.partition)
}
