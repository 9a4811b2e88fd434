// Package pagecache keeps a heavy load from churning the page cache. Left alone, the kernel fills all
// memory with pages that nobody will read again, and must then reclaim one for each that it hands out.
//
// What is appended stays cached until TailBytes more have followed it to the same disk. It is evicted
// then only if that took less than TailTime and no reader is about to need it. What a reader has
// fetched from the disk is evicted after ColdBytes more, so that it does not push out the tail.
package pagecache

import (
	"cmp"
	"sync"
	"time"

	"github.com/millrace-broker/millrace/segment"
)

// The limits for one log directory. A load below TailBytes in TailTime, 64 MiB/s, is left to the kernel.
const (
	TailBytes = 512 << 20
	TailTime  = 8 * time.Second
	ColdBytes = 128 << 20
)

const (
	// leastNotedRead spares readers that keep up any cost. One that is behind asks for more at a time.
	leastNotedRead = 32 << 10
	// A reader counts for one to two readerPeriods after a read.
	readerPeriod = 250 * time.Millisecond
	// probeAhead lies beyond the kernel's read-ahead, so a page there is cached only if it was before.
	probeAhead = 2 * segment.StretchBytes
	// warmTime is how long a segment is taken to be cached once a probe has found it so. A probe for
	// every stretch would cost a reader from memory a fifth of its speed.
	warmTime = 50 * time.Millisecond
)

// place is a position in a log.
type place struct{ base, position int64 }

func (p place) before(other place) bool {
	return cmp.Or(cmp.Compare(p.base, other.base), cmp.Compare(p.position, other.position)) < 0
}

// Readers follows those readers of one log that still find their data in memory. The zero value is ready.
type Readers struct {
	mu sync.Mutex // Nothing is locked under it.
	// periods has the earliest read of the present period, and of the one before.
	periods   [2]period
	evictedTo place
	// The segment with warmBase is not probed before warmUntil.
	warmBase  int64
	warmUntil time.Time
}

type period struct {
	began    time.Time
	earliest place
}

func (r *Readers) note(at place, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch present := &r.periods[0]; {
	case at.before(r.evictedTo):
	case now.Sub(present.began) >= readerPeriod:
		r.periods = [2]period{{began: now, earliest: at}, *present}
	case at.before(present.earliest):
		present.earliest = at
	}
}

// release reports whether no reader has yet to get to end, and if so counts all before it as evicted.
func (r *Readers) release(end place, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range r.periods {
		if p.earliest.before(end) && now.Sub(p.began) < 2*readerPeriod {
			return false
		}
	}
	r.evictedTo = end
	return true
}

func (r *Readers) foundWarm(base int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.warmBase, r.warmUntil = base, time.Now().Add(warmTime)
}

func (r *Readers) isWarm(base int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return base == r.warmBase && time.Now().Before(r.warmUntil)
}

type cached struct {
	segment.Stretch
	readers *Readers
	since   time.Time // When it was written. Zero for one that is about to be read.
}

// queue holds the latest stretches.
type queue struct {
	stretches []cached
	bytes     int64
}

// push adds a stretch, and calls expel for the oldest while there are more than limit bytes.
func (q *queue) push(s cached, limit int64, expel func(cached)) {
	q.stretches = append(q.stretches, s)
	for q.bytes += s.Length; q.bytes > limit; q.stretches = q.stretches[1:] {
		q.bytes -= q.stretches[0].Length
		expel(q.stretches[0])
	}
}

// Evictor serves one log directory. It never makes its callers wait: a hint that finds it busy is lost.
type Evictor struct{ hints chan cached }

// NewEvictor returns one that does nothing until Run.
func NewEvictor() *Evictor { return &Evictor{hints: make(chan cached, 256)} }

// Written takes a stretch of appends that is on its way to the disk.
func (e *Evictor) Written(s segment.Stretch, readers *Readers) {
	e.hint(cached{Stretch: s, readers: readers, since: time.Now()})
}

// Read takes note of a read of length bytes.
func (e *Evictor) Read(s *segment.Segment, position, length int64, readers *Readers) {
	if length >= leastNotedRead {
		readers.note(place{s.Base(), position}, time.Now())
	}
	for next := (position/segment.StretchBytes + 1) * segment.StretchBytes; next <= position+length; next += segment.StretchBytes {
		if ahead := s.Stretch(next+probeAhead, segment.StretchBytes); ahead.Length > 0 && !readers.isWarm(s.Base()) {
			e.hint(cached{Stretch: ahead, readers: readers})
		}
	}
}

func (e *Evictor) hint(s cached) {
	select {
	case e.hints <- s:
	default:
	}
}

// Run evicts until stop is closed.
func (e *Evictor) Run(stop <-chan struct{}) {
	var tail, cold queue
	for {
		select {
		case s := <-e.hints:
			switch {
			case !s.since.IsZero():
				tail.push(s, TailBytes, evictIfHurried)
			case s.Cold():
				cold.push(s, ColdBytes, cached.Evict)
			default:
				s.readers.foundWarm(s.Base)
			}
		case <-stop:
			return
		}
	}
}

func evictIfHurried(s cached) {
	now := time.Now()
	if now.Sub(s.since) < TailTime && s.readers.release(place{s.Base, s.Position + s.Length}, now) {
		s.Evict()
	}
}
