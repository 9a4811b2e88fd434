package network

import (
	"sync/atomic"
	"time"
)

// loan measures for how long a connection has held something without getting on.
// The connection only marks its begin and end; the sweep reads the clock.
type loan struct {
	// serial is odd during a loan.
	serial atomic.Uint64

	// Only the sweep uses these.
	swept   uint64
	sweptAt time.Time
}

// begin leaves a loan that has begun as it is.
func (l *loan) begin() {
	if l.serial.Load()%2 == 0 {
		l.serial.Add(1)
	}
}

func (l *loan) end() {
	if l.serial.Load()%2 == 1 {
		l.serial.Add(1)
	}
}

// age returns the time since it was first asked about the current loan, or 0 if there is none.
func (l *loan) age(now time.Time) time.Duration {
	if serial := l.serial.Load(); serial != l.swept || serial%2 == 0 {
		l.swept, l.sweptAt = serial, now
	}
	return now.Sub(l.sweptAt)
}
