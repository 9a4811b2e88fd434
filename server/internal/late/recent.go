package late

import "hash/maphash"

// remembered is how many other keys can be put before one is forgotten. At most twice as many are held.
const remembered = 1 << 16

var seed = maphash.MakeSeed()

// Recent maps the keys that were put last to their values. It holds hashes of
// the keys, so its memory does not depend on the length of clients' names.
// The zero value is empty. It is not safe for concurrent use.
type Recent[K comparable, V any] struct {
	young, old map[uint64]V
}

// Get returns the value of key, or the zero value.
func (r *Recent[K, V]) Get(key K) V {
	hash := maphash.Comparable(seed, key)
	if value, found := r.young[hash]; found {
		return value
	}
	return r.old[hash]
}

// Put sets the value of key.
func (r *Recent[K, V]) Put(key K, value V) {
	if r.young == nil || len(r.young) == remembered {
		r.young, r.old = map[uint64]V{}, r.young
	}
	r.young[maphash.Comparable(seed, key)] = value
}
