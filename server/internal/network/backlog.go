package network

import (
	"sync"
	"sync/atomic"
)

// backlog is the memory of replies that cannot be sent yet. It is in use before anyone
// knows that they must wait, so holding them back would save nothing: past the limit,
// the connections that have made no progress for longest are dropped.
type backlog struct {
	limit   int64 // not positive means none
	refusal *RefusalError

	mu    sync.Mutex // guards the fields below
	bytes int64
	ring  unsent // its next is the idlest; container/list would allocate for each wait
}

func newBacklog(limit int64, refusal *RefusalError) *backlog {
	b := &backlog{limit: limit, refusal: refusal}
	b.ring.previous, b.ring.next = &b.ring, &b.ring
	return b
}

// unsent is one connection's part of a backlog.
type unsent struct {
	backlog *backlog
	abort   func(error)
	// bytes is what the replies hold. They count only once they are blocked.
	bytes  atomic.Int64
	listed atomic.Bool
	// reserved is set while a reservation counts them instead.
	reserved atomic.Bool

	// The backlog's mutex guards these.
	previous, next *unsent
	counted        int64
}

// blocked is called each time that the replies must wait, as when the socket fills up.
func (u *unsent) blocked() {
	b, bytes := u.backlog, u.bytes.Load()
	if bytes <= keptReplyBytes || b.limit <= 0 || u.reserved.Load() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.removeLocked(u)
	for b.bytes+bytes > b.limit && b.ring.next != &b.ring {
		idlest := b.ring.next
		b.removeLocked(idlest)
		// Closing a socket waits for its writer, which may be waiting for the lock.
		go idlest.abort(b.refusal)
	}
	u.previous, u.next = b.ring.previous, &b.ring
	u.previous.next, u.next.previous = u, u
	u.counted = bytes
	b.bytes += bytes
	u.listed.Store(true)
}

// sent is called once the replies hold nothing any more.
func (u *unsent) sent() {
	u.bytes.Store(0)
	if u.listed.Load() {
		u.backlog.mu.Lock()
		defer u.backlog.mu.Unlock()
		u.backlog.removeLocked(u)
	}
}

func (b *backlog) removeLocked(u *unsent) {
	if u.next == nil {
		return
	}
	u.previous.next, u.next.previous = u.next, u.previous
	u.previous, u.next = nil, nil
	b.bytes -= u.counted
	u.listed.Store(false)
}
