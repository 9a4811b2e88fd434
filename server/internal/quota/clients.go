package quota

import (
	"hash/maphash"
	"log/slog"
	"maps"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

const (
	// maxBuckets bounds what clients can make the broker hold by inventing ids
	// under a default quota. Past it, newcomers share a bucket.
	maxBuckets = 100_000
	// A bucket that has not been used for forgetAfter is dropped.
	forgetAfter = time.Hour
)

// Options configure Clients.
type Options struct {
	Store                  store.Store
	Logger                 *slog.Logger
	Window, MutationWindow Window
}

// Clients is one broker's copy of the quotas of users, client ids and addresses, and what each has used.
type Clients struct {
	opts   Options
	seed   maphash.Seed
	counts [len(keys)]atomic.Int32 // of rates, by kind

	// refreshing is held from reading the store to installing what was read. It guards
	// installed, which says under what entity a node's quotas are, and is taken before mu.
	refreshing sync.Mutex
	installed  map[znode.Entity]Entity

	mu       sync.RWMutex // guards rates and buckets
	rates    map[subject]float64
	buckets  map[uint64]*bucket // by the hash of a subject, as a client id can be long
	overflow [len(keys)]bucket
}

type subject struct {
	Entity
	kind Kind
}

// New returns Clients without quotas, which Load then reads.
func New(opts Options) *Clients {
	return &Clients{
		opts: opts, seed: maphash.MakeSeed(),
		installed: map[znode.Entity]Entity{}, rates: map[subject]float64{}, buckets: map[uint64]*bucket{},
	}
}

// Meter is one client's account under one quota. The zero value has no limit.
type Meter struct {
	limit  limit
	bucket *bucket
}

// Limited reports whether a quota applies.
func (m Meter) Limited() bool { return m.bucket != nil }

// Charge counts amount, and returns how long the client must now wait.
func (m Meter) Charge(amount float64) time.Duration {
	if m.bucket == nil {
		return 0
	}
	return m.bucket.charge(m.limit, amount)
}

// Delay returns how long the client must wait for what it has used.
func (m Meter) Delay() time.Duration { return m.Charge(0) }

// Overdrawn reports whether the debt takes more than a window to pay. A client that
// sits out its pauses seldom gets there, and one that connects anew to skip them does.
func (m Meter) Overdrawn() bool {
	return m.bucket != nil && m.Delay() > m.limit.timeFor(m.limit.capacity)
}

// Portion returns what the quota allows in one sample, or most if that is less.
func (m Meter) Portion(most int32) int32 {
	if m.bucket == nil {
		return most
	}
	return int32(min(m.limit.opening, float64(most)))
}

// Meter finds the quota for a client, the most specific first. Clients share
// it if they agree in the parts that its entity has. It keeps neither string.
func (c *Clients) Meter(kind Kind, principal, clientID string) Meter {
	if c.counts[kind].Load() == 0 {
		return Meter{}
	}
	_, name, _ := strings.Cut(principal, ":")
	user, client := named(name), named(clientID)
	for _, u := range [...]Name{user, fallback, {}} {
		for _, id := range [...]Name{client, fallback, {}} {
			rate, found := c.rate(subject{Entity{User: u, Client: id}, kind})
			if !found {
				continue
			}
			owner := subject{kind: kind}
			if u.Present {
				owner.User = user
			}
			if id.Present {
				owner.Client = client
			}
			if kind == Mutation {
				return Meter{c.opts.MutationWindow.bursty(rate), c.bucket(owner)}
			}
			return Meter{c.opts.Window.steady(rate), c.bucket(owner)}
		}
	}
	return Meter{}
}

// AdmitAddress counts a new connection, or returns how long it is until its address may open one.
func (c *Clients) AdmitAddress(ip netip.Addr) time.Duration {
	if c.counts[connection].Load() == 0 {
		return 0
	}
	owner := subject{Entity{IP: addressName(ip)}, connection}
	rate, found := c.rate(owner)
	if !found {
		if rate, found = c.rate(subject{Entity{IP: fallback}, connection}); !found {
			return 0
		}
	}
	return c.bucket(owner).take(c.opts.Window.bursty(rate), 1)
}

func addressName(ip netip.Addr) Name { return named(ip.Unmap().WithZone("").String()) }

func (c *Clients) rate(s subject) (rate float64, found bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	rate, found = c.rates[s]
	return rate, found
}

func (c *Clients) bucket(owner subject) *bucket {
	key := maphash.Comparable(c.seed, [...]uint64{
		uint64(owner.kind), c.hash(owner.User), c.hash(owner.Client), c.hash(owner.IP),
	})
	c.mu.RLock()
	b := c.buckets[key]
	c.mu.RUnlock()
	if b != nil {
		return b
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.buckets[key] == nil {
		if len(c.buckets) >= maxBuckets {
			return &c.overflow[owner.kind]
		}
		c.buckets[key] = &bucket{}
	}
	return c.buckets[key]
}

func (c *Clients) hash(n Name) uint64 {
	if !n.Present {
		return 0
	}
	return maphash.String(c.seed, n.Text)
}

// Count returns how many quotas there are, and the length of their entities' names.
func (c *Clients) Count() (quotas, textBytes int) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for s := range c.rates {
		textBytes += len(s.User.Text) + len(s.Client.Text) + len(s.IP.Text)
	}
	return len(c.rates), textBytes
}

// ForgetIdle drops the accounts of clients that have long been silent.
func (c *Clients) ForgetIdle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.buckets, func(_ uint64, b *bucket) bool { return b.idleFor() > forgetAfter })
}

// set replaces an entity's quotas.
func (c *Clients) set(e Entity, quotas map[Kind]float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for kind := range Kind(len(keys)) {
		s := subject{e, kind}
		_, had := c.rates[s]
		switch rate, has := quotas[kind]; {
		case has:
			c.rates[s] = rate
			if !had {
				c.counts[kind].Add(1)
			}
		case had:
			delete(c.rates, s)
			c.counts[kind].Add(-1)
		}
	}
}
