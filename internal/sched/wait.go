package sched

import (
	"context"
	"time"
)

// Sleep waits for d. If ctx ends first, it returns the cause of that.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Signal turns callbacks, which must not block, into wake-ups for a goroutine that receives
// from it.
type Signal chan struct{}

// NewSignal returns a signal that has not been raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise makes the next receive succeed. Repeated calls collapse.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// IsClosed reports, without waiting, whether a channel on which nothing is sent has been closed.
func IsClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
