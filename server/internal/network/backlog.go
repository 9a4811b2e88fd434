package network

import (
	"container/list"
	"sync"
	"sync/atomic"
)

// backlog is the memory of replies that wait for their peers to read. A reply
// exists before anyone knows that it must wait, so holding it back would save
// nothing: past the limit, the peers that have read nothing for longest are dropped.
type backlog struct {
	limit int64 // not positive means none

	mu      sync.Mutex // guards the fields below
	bytes   int64
	waiting list.List // of *unsent; the one that last got on is last
}

// unsent is one connection's part of the backlog.
type unsent struct {
	backlog *backlog
	abort   func(error)
	// bytes is what the replies being sent hold. They count only once the socket is full.
	bytes  atomic.Int64
	listed atomic.Bool

	// The backlog's mutex guards these.
	place   *list.Element
	counted int64
}

// blocked is called each time that the socket fills up.
func (u *unsent) blocked() {
	b, bytes := u.backlog, u.bytes.Load()
	if bytes <= keptReplyBytes || b.limit <= 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.removeLocked(u)
	for b.bytes+bytes > b.limit && b.waiting.Len() > 0 {
		idlest, _ := b.waiting.Front().Value.(*unsent)
		b.removeLocked(idlest)
		// Closing a socket waits for its writer, which may be waiting for the lock.
		go idlest.abort(Refuse("reply not read", "replies that wait to be read have used up millrace.max.unread.reply.bytes"))
	}
	u.place, u.counted = b.waiting.PushBack(u), bytes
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
	if u.place != nil {
		b.waiting.Remove(u.place)
		b.bytes, u.place = b.bytes-u.counted, nil
		u.listed.Store(false)
	}
}
