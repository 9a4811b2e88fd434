package network

import (
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// allowance is the memory that requests may take beyond their own bytes: what
// they are decoded into, and what their replies are built from.
type allowance struct {
	limit   int64 // not positive means none
	free    *semaphore.Weighted
	waiting atomic.Int32
}

// reservation is one connection's part of the allowance.
type reservation struct {
	from  *allowance
	bytes int64
	held  holdTimer
}

// Reserve sets how much memory the request being served may take beyond its own
// bytes, until Serve returns. To ask for more than before waits in line, and
// fails only if the connection ends. Nobody gets more than half of all there is,
// so that the line does not stop for one request that is slow to finish.
func (c *Conn) Reserve(bytes int) error {
	r := &c.reserved
	want := min(int64(bytes), max(r.from.limit/2, 0))
	if want <= r.bytes {
		r.shrink(want)
		return nil
	}
	r.shrink(0) // those who waited while they held some could all wait for each other
	if !r.from.free.TryAcquire(want) {
		r.from.waiting.Add(1)
		defer r.from.waiting.Add(-1)
		if err := r.from.free.Acquire(c.ctx, want); err != nil {
			return err
		}
	}
	r.bytes = want
	r.held.begin()
	return nil
}

// Reserved reports whether the connection has a reservation.
func (c *Conn) Reserved() bool { return c.reserved.bytes > 0 }

// Unreserve ends the reservation.
func (c *Conn) Unreserve() { c.reserved.shrink(0) }

func (r *reservation) shrink(to int64) {
	if to == r.bytes {
		return
	}
	r.from.free.Release(r.bytes - to)
	r.bytes = to
	if to == 0 {
		r.held.end()
	}
}
