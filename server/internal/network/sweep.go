package network

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

const (
	// SweepInterval is how often Sweep is meant to run.
	SweepInterval = time.Second
	// pressedStallTimeout is the most time for each progressBytes of a frame while others wait for memory.
	pressedStallTimeout = 2 * time.Second
	// stuckTimeout is how long a request may sit on memory that others wait for, while a disk is stalled.
	stuckTimeout = time.Second
	// orphanTimeout is how long a request waits before anyone looks whether its peer is still there.
	orphanTimeout = 5 * time.Second
)

var errPeerLeft = errors.New("the peer left while its request was waiting")

// Sweep ends connections whose peer left while a request was waiting. Nothing
// reads such a connection, so nothing else would notice. If requests are waiting
// for memory, it also ends those that sit on some. It must not run concurrently with itself.
func (s *Server) Sweep(context.Context) { s.sweepAt(time.Now()) }

func (s *Server) sweepAt(now time.Time) {
	noBuffers, noAllowance := s.pool.exhausted(), s.allowances.exhausted()
	diskStalled := (noBuffers || noAllowance) && s.limits.DiskStalled != nil && s.limits.DiskStalled()
	overdue := func(age time.Duration) bool { return s.limits.StallTimeout > 0 && age > s.limits.StallTimeout }
	for _, c := range s.connections() {
		serving, arriving := c.turn.age(now), c.in.arrival.age(now)
		buffered, reserved := c.in.held.age(now), c.reserved.held.age(now)
		switch {
		case diskStalled && serving > stuckTimeout && max(buffered, reserved) > stuckTimeout:
			c.writeOff()
		// What a peer sent before it left may be records that want no reply, so those get more time.
		case serving > orphanTimeout && peerLeft(c.raw), overdue(serving) && peerHungUp(c.raw):
			c.End(errPeerLeft)
		case noBuffers && arriving > pressedStallTimeout:
			c.End(Refuse("request stalled", "for %v, with queued.max.request.bytes used up", pressedStallTimeout))
		case noBuffers && overdue(buffered):
			c.End(refuseHolder("queued.max.request.bytes"))
		case noAllowance && overdue(reserved):
			c.End(refuseHolder("millrace.max.request.handling.bytes"))
		}
	}
}

// writeOff ends a connection whose goroutine may never return, and stops counting what that holds.
// A stalled disk gets no new requests, so it can double this memory at most.
func (c *Conn) writeOff() {
	c.End(Refuse("request held memory that others wait for", "while a log directory is stalled"))
	c.in.pool.writeOff(&c.in.serving)
	c.reserved.release(0)
}

func refuseHolder(setting string) *RefusalError {
	return Refuse("request held memory that others wait for",
		"for longer than millrace.request.read.timeout.ms, with %s used up", setting)
}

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
