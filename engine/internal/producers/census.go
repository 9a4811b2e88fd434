package producers

import (
	"errors"
	"hash/maphash"
	"maps"
	"sync"
)

// ErrTooManyProducers holds back a client's new producer.
var ErrTooManyProducers = errors.New("too many producers are active")

// Client stands for whoever brought a producer. It holds hashes, to keep producers small.
type Client struct{ origin, name uint32 }

var clientSeed = maphash.MakeSeed()

// NewClient returns a Client that is not zero. The origin is what a client cannot
// choose freely. The name, which it can, tells apart the clients of one origin.
func NewClient[Origin comparable](origin Origin, name string) Client {
	hash := maphash.Comparable(clientSeed, origin)
	return Client{origin: uint32(hash) | 1, name: uint32(hash>>32 ^ maphash.String(clientSeed, name))}
}

// leastHeadroom leaves room for other clients under a very small limit.
const leastHeadroom = 16

// Census counts each client's producers in all logs. The zero value is ready.
type Census struct {
	mu      sync.Mutex
	total   int
	origins tally
	names   tally
}

// Admit counts one more producer, unless the client is to be held back. From the limit
// on that is a client with the most producers; an eighth above it, every client of an
// origin with the most, as names can be made up; and a quarter above it, everyone.
func (c *Census) Admit(client Client, limit int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	excess, headroom := c.total-limit, max(limit/8, leastHeadroom)
	switch {
	case excess >= 2*headroom,
		excess >= headroom && c.origins.hasMost(client.origin),
		excess >= 0 && c.origins.hasMost(client.origin) && c.names.hasMost(client.name):
		return false
	}
	c.total++
	c.origins.add(client.origin)
	c.names.add(client.name)
	return true
}

// Len returns how many producers belong to clients.
func (c *Census) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.total
}

func (c *Census) remove(client Client) {
	if client == (Client{}) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.total--
	c.origins.remove(client.origin)
	c.names.remove(client.name)
}

// tally counts by key, and knows the largest count.
type tally struct {
	counts  map[uint32]int
	keysAt  map[int]int // How many keys have each count.
	largest int
	peak    int // The most keys since counts was made.
}

func (t *tally) add(key uint32) {
	if t.counts == nil {
		t.counts, t.keysAt = map[uint32]int{}, map[int]int{}
	}
	count := t.change(key, +1)
	t.largest = max(t.largest, count)
	t.peak = max(t.peak, len(t.counts))
}

func (t *tally) remove(key uint32) {
	t.change(key, -1)
	if t.keysAt[t.largest] == 0 {
		t.largest--
	}
	if len(t.counts) < t.peak/4 { // A map keeps the room of deleted keys.
		t.counts, t.peak = maps.Collect(maps.All(t.counts)), len(t.counts)
	}
}

func (t *tally) change(key uint32, by int) (count int) {
	count = addTo(t.counts, key, by)
	if former := count - by; former > 0 {
		addTo(t.keysAt, former, -1)
	}
	if count > 0 {
		addTo(t.keysAt, count, +1)
	}
	return count
}

// addTo changes a count, and keeps none that is zero.
func addTo[K comparable](counts map[K]int, key K, by int) int {
	count := counts[key] + by
	if count == 0 {
		delete(counts, key)
	} else {
		counts[key] = count
	}
	return count
}

// hasMost counts more than half the largest as the most, so that two floods cannot take turns.
func (t *tally) hasMost(key uint32) bool { return 2*t.counts[key] > t.largest }
