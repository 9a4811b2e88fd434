// Package late recognises a request that was held up on a connection which its sender has given up.
//
// The sender has repeated such a request on another connection and moved on, so
// carrying it out would harm what came next. Its bytes do not tell it from a new
// one. Two facts do: a sender replaces a connection with a younger one, and it
// never hears an answer on one that it has given up. So a request in doubt gets
// an error that is retried, which only a live sender does.
//
// The package has no I/O or clock. What it remembers is bounded, and is lost at
// a restart together with the connections.
package late

import (
	"sync"
	"time"
)

// A connection that a younger one has superseded is taken to be alive once it has asked again this often, and for this
// long, while the younger kept silent. Requests that were held up together arrive together.
const (
	proofRefusals = 3
	proofDuration = 200 * time.Millisecond
)

// Conn is the connection that a request came on. The zero value stands for a call in process, which is never late.
type Conn struct {
	// Serial counts from 1 in the order of acceptance.
	Serial uint64
	// Opened is when it was accepted, or zero if that is unknown.
	Opened time.Time
	// Greeted is set if it has had an answer before. Otherwise a proxy may have opened it for a request that is older.
	Greeted bool
}

// InProcess reports whether there is no connection.
func (c Conn) InProcess() bool { return c.Serial == 0 }

// sender is what is known of one sender's connections.
type sender struct {
	current uint64
	pooled  bool // it keeps several connections, so their age means nothing

	// The superseded connection that has asked last, since the current one did.
	suspect      uint64
	refusals     int
	firstRefusal time.Time
}

// insists counts a request on a superseded connection, and reports whether that has proved to be alive.
func (s *sender) insists(conn Conn, now time.Time) bool {
	if s.suspect != conn.Serial {
		s.suspect, s.refusals, s.firstRefusal = conn.Serial, 0, now
	}
	s.refusals++
	return s.refusals > proofRefusals && now.Sub(s.firstRefusal) >= proofDuration
}

// Order keeps each sender, named by a K, to its youngest connection.
// The zero value knows no sender. It is safe for concurrent use.
type Order[K comparable] struct {
	// NoPools says that a sender never keeps several connections. An older one that is alive is then someone else's.
	NoPools bool

	mu      sync.Mutex // a leaf
	senders Recent[K, sender]
}

// Admit reports whether a request may be carried out, and if so makes its connection the sender's current one.
func (o *Order[K]) Admit(key K, conn Conn, now time.Time) bool {
	if conn.InProcess() {
		return true
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	s := o.senders.Get(key)
	superseded := conn.Serial < s.current && !s.pooled
	if superseded && !s.insists(conn, now) {
		o.senders.Put(key, s)
		return false
	}
	o.senders.Put(key, sender{current: conn.Serial, pooled: s.pooled || superseded && !o.NoPools})
	return true
}

// Note is Admit for a request that would do no harm if it were late, and so is carried out in any case.
func (o *Order[K]) Note(key K, conn Conn) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if s := o.senders.Get(key); conn.Serial >= s.current {
		o.senders.Put(key, sender{current: conn.Serial, pooled: s.pooled})
	}
}

// Reset says that a new sender, which is on conn, has taken the key over.
func (o *Order[K]) Reset(key K, conn Conn) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.senders.Put(key, sender{current: conn.Serial})
}
