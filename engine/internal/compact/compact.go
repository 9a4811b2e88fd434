// Package compact removes from a log the records that a later one with the same key has replaced, those
// of aborted transactions, and the tombstones and markers whose time is up. It reads and writes
// segments, and reaches the rest of the log through [Log].
package compact

import (
	"log/slog"
	"math"
	"time"

	"golang.org/x/time/rate"

	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/segment"
)

// Log is what a pass needs of the log that it compacts.
type Log interface {
	// MakeDurable syncs the log's batches and its start, and the side files of the segments up to last.
	MakeDurable(last *segment.Segment) error
	// LiveProducers lists the producers that have not expired.
	LiveProducers() []producers.SnapshotEntry
	// AdmitBytes fails if the disk has no room for so much output.
	AdmitBytes(n int64) error
	// Swap puts a finished segment in the place of those that it was made from.
	Swap(out *segment.Segment, group segments.List) error
}

// ThrottleBurst is how many bytes a pass asks of Settings.Throttle at a time.
const ThrottleBurst = 256 << 10

// Settings are those of the log's topic, and of the cleaner.
type Settings struct {
	SegmentBytes, SegmentIndexBytes, IndexIntervalBytes int64
	DeleteRetention, MinCompactionLag, MaxCompactionLag time.Duration
	MinCleanableRatio                                   float64

	MaxDecompressedBytes int
	KeyMapBytes          int64
	LoadFactor           float64
	Throttle             *rate.Limiter // Nil without a limit.
	Logger               *slog.Logger
}

// Plan returns the pass that a log with these bounds needs, or nil.
func (s *State) Plan(set *segments.Set, start, lastStable int64, settings Settings, now time.Time) (*Pass, error) {
	state, list := s.get(), set.List().From(start)
	p := &Pass{
		state: s, segments: set, settings: settings, nowMs: now.UnixMilli(),
		dirtyFrom: max(state.cleanedTo, start, list[0].Base()), lastOffset: lastStable - 1,
	}
	// Neither the active segment, nor undecided or uncommitted records, nor young ones.
	n, overdue := 0, false
	for ; n+1 < len(list) && list[n+1].Base() <= lastStable; n++ {
		input := list[n]
		if input.End() <= p.dirtyFrom {
			continue
		}
		if settings.MinCompactionLag > 0 {
			ripe, err := segments.OlderThan(input, settings.MinCompactionLag, now)
			if err != nil {
				return nil, err
			}
			if !ripe {
				break
			}
		}
		if settings.MaxCompactionLag != math.MaxInt64 && !overdue {
			firstMs, err := input.FirstTimestamp()
			if err != nil {
				return nil, err
			}
			overdue = p.nowMs-firstMs > settings.MaxCompactionLag.Milliseconds()
		}
	}
	if n == 0 {
		return nil, nil
	}
	p.inputs, p.upTo = list[:n], list[n].Base()
	share := DirtyShare(p.inputs, p.dirtyFrom)
	// A log that is no longer written to must still lose its tombstones.
	horizonDue := state.horizonMs != 0 && state.horizonMs <= p.nowMs
	released := state.sparedTo > 0 && state.sparedTo <= p.lastOffset && !s.Purges.holds(state.sparedTo-1, now)
	if share > 0 && (overdue || share >= settings.MinCleanableRatio) || horizonDue || released {
		return p, nil
	}
	return nil, nil
}

// DirtyBytes returns the size of the segments that reach beyond cleanedTo.
func DirtyBytes(list segments.List, cleanedTo int64) (dirty int64) {
	for _, s := range list {
		if s.End() > cleanedTo {
			dirty += s.Size()
		}
	}
	return dirty
}

// DirtyShare is DirtyBytes as a share of all.
func DirtyShare(list segments.List, cleanedTo int64) float64 {
	return float64(DirtyBytes(list, cleanedTo)) / float64(max(list.Size(), 1))
}
