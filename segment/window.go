package segment

import (
	"sync/atomic"

	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

// A segment maps one window at a time, so resident memory does not grow with it.
const (
	windowStep    = 1 << 20
	windowOverlap = 128 << 10 // Keeps a small read from falling between two windows.
	missesToMap   = 3
	coldBackOff   = 32
)

// windowPolicy moves the window to where small reads keep arriving: the tail,
// or the place of a consumer that is catching up. Large reads skip from window
// to window, and never cause a mapping. Races here cost only a poor choice.
type windowPolicy struct {
	wanted atomic.Int64
	misses atomic.Int32
}

// mappingAt returns the window that holds position, or nil if reads there should use the file.
func (s *Segment) mappingAt(position, size int64) *vfs.Mapping {
	if position < 0 || position >= size {
		return nil
	}
	p := &s.window
	if m := s.log.Mapped(position, position+batch.HeaderSize); m != nil {
		if p.misses.Load() > 0 {
			p.misses.Store(0)
		}
		return m
	}
	start := position &^ (windowStep - 1)
	if p.wanted.Swap(start) != start {
		p.misses.Store(0)
	}
	if p.misses.Add(1) < missesToMap {
		return nil
	}
	// Only resident data is mapped, as the file reads ahead better than a mapping does.
	m, _ := s.log.Map(start, start+windowStep+windowOverlap, size) // The file serves as well.
	if m == nil {
		p.misses.Store(-coldBackOff)
	}
	return m
}

// leaveWindow is for when readers move on to the next segment, or each segment that they passed would stay resident.
func (s *Segment) leaveWindow() {
	s.window.misses.Store(0)
	s.log.Unmap()
	s.offsets.Unmap()
}
