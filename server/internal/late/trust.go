package late

import "sync"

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
