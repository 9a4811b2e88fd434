// Package stats holds the counters that requests update as they are served, for the metrics and the console to read.
//
// Counting what succeeds takes no lock and allocates nothing. Everything is safe
// for concurrent use, and every zero value is ready.
package stats

import (
	"sync/atomic"
	"time"
)

// Bounds are the upper limits of a histogram's buckets. One more bucket takes the rest.
var Bounds = [...]time.Duration{
	50 * time.Microsecond, 100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond, time.Second, 2500 * time.Millisecond, 10 * time.Second,
}

// Histogram counts durations by bucket.
type Histogram struct {
	counts [len(Bounds) + 1]atomic.Uint64
	// In microseconds, as the nanoseconds of many thousands of waiting requests would overflow within days.
	sum atomic.Uint64
}

// Observe counts n events that each took d.
func (h *Histogram) Observe(d time.Duration, n int) {
	bucket := 0
	for bucket < len(Bounds) && d > Bounds[bucket] {
		bucket++
	}
	h.counts[bucket].Add(uint64(n))
	h.sum.Add(uint64(n) * uint64(max(d+time.Microsecond/2, 0).Microseconds()))
}

// Read returns all that has been observed.
func (h *Histogram) Read() (d Distribution) {
	for i := range h.counts {
		d.Counts[i] = h.counts[i].Load()
	}
	d.Seconds = float64(h.sum.Load()) / 1e6
	return d
}

// Distribution is a Histogram at one moment.
type Distribution struct {
	Counts  [len(Bounds) + 1]uint64 // of each bucket alone
	Seconds float64                 // the sum of the durations
}

// Count returns the number of events.
func (d *Distribution) Count() (n uint64) {
	for _, count := range d.Counts {
		n += count
	}
	return n
}

// Moment is a reading of the monotonic clock, which takes half the time of time.Now.
type Moment time.Duration

var origin = time.Now()

// Now reads the clock.
func Now() Moment { return Moment(time.Since(origin)) }

// Elapsed returns the time since m.
func (m Moment) Elapsed() time.Duration { return time.Duration(Now() - m) }
