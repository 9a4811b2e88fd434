package network

import (
	"sync/atomic"
	"time"
)

// holdTimer measures for how long a connection has held something without getting on.
// The connection only marks its begin and end; the sweep reads the clock.
type holdTimer struct {
	// serial is odd while something is held.
	serial atomic.Uint64

	// Only the sweep uses these.
	swept   uint64
	sweptAt time.Time
}

// begin leaves a timer that is running as it is.
func (h *holdTimer) begin() {
	if h.serial.Load()%2 == 0 {
		h.serial.Add(1)
	}
}

func (h *holdTimer) end() {
	if h.serial.Load()%2 == 1 {
		h.serial.Add(1)
	}
}

// age returns the time since it was first asked about the current hold, or 0 if there is none.
func (h *holdTimer) age(now time.Time) time.Duration {
	if serial := h.serial.Load(); serial != h.swept || serial%2 == 0 {
		h.swept, h.sweptAt = serial, now
	}
	return now.Sub(h.sweptAt)
}
