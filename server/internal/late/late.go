// Package late recognises a request that was held up on a connection which its sender has given up.
//
// The sender has repeated such a request on another connection and moved on, so
// carrying it out would harm what came next. Its bytes do not tell it from a new
// one. Two facts do: a sender replaces a connection with a younger one, and it
// never hears an answer on one that it has given up. So a request in doubt gets
// an error that is retried, which only a live sender does. Asking again on the same
// connection proves nothing if several requests were held up, so a connection
// that stays in doubt is closed, and a live sender dials a younger one.
//
// The package has no I/O or clock. What it remembers is bounded, and is lost at
// a restart together with the connections.
package late

import (
	"sync"
	"sync/atomic"
	"time"
)

// maxRefusals is how often a superseded connection is refused before it is closed. Closing
// also costs a live sender its other requests, and its retry may well go to another connection.
const maxRefusals = 3

// Refusals counts those of one connection. It is safe for concurrent use.
type Refusals struct{ count atomic.Int32 }

// MustClose reports whether the connection is to be closed, once the request is answered.
func (r *Refusals) MustClose() bool { return r.count.Load() >= maxRefusals }

// Conn is the connection that a request came on. The zero value stands for a call in process, which is never late.
type Conn struct {
	// Serial counts from 1 in the order of acceptance.
	Serial uint64
	// Opened is when it was accepted, or zero if that is unknown.
	Opened time.Time
	// Greeted is set if it has had an answer before. Otherwise a proxy may have opened it for a request that is older.
	Greeted bool
	// Refusals is nil only in process.
	Refusals *Refusals
}

// InProcess reports whether there is no connection.
func (c Conn) InProcess() bool { return c.Serial == 0 }

// Close has the connection closed once the request is answered. Those behind it are not read.
func (c Conn) Close() { c.Refusals.count.Store(maxRefusals) }

// Order keeps each sender, named by a K, to its youngest connection.
// The zero value knows no sender. It is safe for concurrent use.
type Order[K comparable] struct {
	mu       sync.Mutex // a leaf
	youngest Recent[K, uint64]
}

// Admit reports whether a request may be carried out, which it never may on a superseded connection.
func (o *Order[K]) Admit(key K, conn Conn) bool {
	if conn.InProcess() || o.Note(key, conn) {
		return true
	}
	conn.Refusals.count.Add(1)
	return false
}

// Note takes in a request that is carried out in any case, and reports whether its connection is the sender's youngest.
func (o *Order[K]) Note(key K, conn Conn) (youngest bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if conn.Serial < o.youngest.Get(key) {
		return false
	}
	o.youngest.Put(key, conn.Serial)
	return true
}

// Reset says that a new sender, which is on conn, has taken the key over.
func (o *Order[K]) Reset(key K, conn Conn) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.youngest.Put(key, conn.Serial)
}

// Trust remembers which connection of each sender was answered last, and in which
// round, such as a transaction or a leader epoch. It serves where an [Order] cannot,
// because the repeat of a late request may have gone to another broker.
// The zero value trusts nobody. It is safe for concurrent use.
type Trust[K comparable] struct {
	mu       sync.Mutex // a leaf
	answered Recent[K, answer]
}

type answer struct {
	serial uint64
	round  int64
}

// Renew notes that conn is being answered in a round, and reports whether the sender's
// previous answer was too. If not, the request may be from an earlier round.
func (t *Trust[K]) Renew(key K, conn Conn, round int64) (trusted bool) {
	if conn.InProcess() {
		return true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	this := answer{conn.Serial, round}
	trusted = t.answered.Get(key) == this
	t.answered.Put(key, this)
	return trusted
}
