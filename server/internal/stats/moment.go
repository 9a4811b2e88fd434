package stats

import (
	"time"
)

// Moment is a reading of the monotonic clock, which takes half the time of time.Now.
type Moment time.Duration

var origin = time.Now()

// Now reads the clock.
func Now() Moment { return Moment(time.Since(origin)) }

// Elapsed returns the time since m.
func (m Moment) Elapsed() time.Duration { return time.Duration(Now() - m) }
