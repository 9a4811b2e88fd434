package network

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// readingTime is how long a reply keeps its reservation: enough to read it at 20 MB a second, and a little more.
// The least time lets a reader on a busy machine get its turn.
func readingTime(bytes int64) time.Duration {
	const least, slack, perByte = time.Second, 250 * time.Millisecond, 50 * time.Nanosecond
	return max(least, slack+time.Duration(bytes)*perByte)
}

// allowance is the memory that requests may take beyond their own bytes: what
// they are decoded into, and what their replies are built from.
type allowance struct {
	limit   int64 // not positive means none
	free    *semaphore.Weighted
	waiting atomic.Int32

	mu     sync.Mutex    // guards queued
	queued chan struct{} // closed when the next request joins the line; nil until someone asks for it
}

// contended returns a channel that is closed when a request joins the line. It fails if one is there already.
func (a *allowance) contended() (queued <-chan struct{}, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.queued == nil {
		a.queued = make(chan struct{})
	}
	return a.queued, a.waiting.Load() == 0
}

// await waits in line for bytes, and has the long polls that sleep on some give way.
func (a *allowance) await(ctx context.Context, bytes int64) error {
	a.waiting.Add(1)
	defer a.waiting.Add(-1)
	a.mu.Lock()
	if a.queued != nil {
		close(a.queued)
		a.queued = nil
	}
	a.mu.Unlock()
	return a.free.Acquire(ctx, bytes)
}

func newAllowance(limit int64) *allowance {
	return &allowance{limit: limit, free: semaphore.NewWeighted(limit)}
}

// allowances keep the requests of other brokers out of the clients' line.
type allowances struct{ clients, brokers *allowance }

func newAllowances(limit int64) allowances {
	return allowances{clients: newAllowance(limit), brokers: newAllowance(limit / 5)}
}

func (a allowances) exhausted() bool {
	return a.clients.waiting.Load() > 0 || a.brokers.waiting.Load() > 0
}

// reservation is one connection's part of an allowance.
type reservation struct {
	all   *allowances
	from  *allowance
	bytes int64
	held  holdTimer

	mu sync.Mutex // guards the fields below, which the sweep may change
	// counted is what it has of countedIn: bytes, unless it has been written off.
	counted   int64
	countedIn *allowance
}

// Reserve sets how much memory the request being served may take beyond its own bytes, until Serve returns.
// If that is not free it waits in line, and fails only if the connection ends. While it waits it has no
// reservation, or all could wait for each other, so the caller should first let go of what it can.
func (c *Conn) Reserve(bytes int) error {
	if c.TryReserve(bytes) {
		return nil
	}
	r := &c.reserved
	r.shrink(0)
	want := r.from.portion(bytes)
	if err := r.from.await(c.ctx, want); err != nil {
		return err
	}
	r.grow(want)
	return nil
}

// TryReserve is Reserve without the wait. If it fails, the reservation stays as it was.
func (c *Conn) TryReserve(bytes int) bool {
	r := &c.reserved
	switch want := r.from.portion(bytes); {
	case want <= r.bytes:
		r.shrink(want)
	case r.from.free.TryAcquire(want - r.bytes):
		r.grow(want)
	default:
		return false
	}
	return true
}

// portion is what a request gets that asks for bytes. Two of the largest never
// run together, and a quarter is left to the others while one is slow to finish.
func (a *allowance) portion(bytes int) int64 { return min(int64(bytes), max(a.limit/4*3, 0)) }

// Flush sends the collected replies, and ends the reservation. That counts them for as long as a
// peer may need to read them, so new requests wait and no reader is dropped. After that they join
// the unread replies, so a peer that reads nothing does not stop the line.
func (c *Conn) Flush() error {
	w, r := c.Writer(), &c.reserved
	if r.bytes == 0 {
		return w.Flush()
	}
	replies := &w.socket.unsent
	kept := min(r.bytes, replies.bytes.Load()+int64(cap(w.buf)))
	r.shrink(kept)
	replies.reserved.Store(true)
	handedOver := make(chan struct{})
	timer := time.AfterFunc(readingTime(kept), func() {
		defer close(handedOver)
		replies.reserved.Store(false)
		replies.blocked()
		r.shrink(0)
	})
	err := w.Flush()
	if !timer.Stop() {
		<-handedOver
	}
	replies.reserved.Store(false)
	replies.sent()
	r.shrink(0)
	return err
}

// Reserved reports whether the connection has a reservation.
func (c *Conn) Reserved() bool { return c.reserved.bytes > 0 }

// ReserveAsBroker has the request being served take from the memory for other brokers. It must have no reservation yet.
func (c *Conn) ReserveAsBroker() { c.reserved.from = c.reserved.all.brokers }

// Unreserve ends the reservation.
func (c *Conn) Unreserve() {
	c.reserved.shrink(0)
	c.reserved.from = c.reserved.all.clients
}

func (r *reservation) grow(to int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counted, r.countedIn = r.counted+to-r.bytes, r.from
	r.bytes = to
	r.held.begin()
}

func (r *reservation) shrink(to int64) {
	if to == r.bytes {
		return
	}
	r.release(to)
	r.bytes = to
	if to == 0 {
		r.held.end()
	}
}

// release gives back all but keep bytes. Any goroutine may call it.
func (r *reservation) release(keep int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.counted > keep {
		r.countedIn.free.Release(r.counted - keep)
		r.counted = keep
	}
}
