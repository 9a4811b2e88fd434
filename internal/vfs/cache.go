package vfs

import (
	"math/rand/v2"
	"slices"
	"sync"
)

// Cache bounds the descriptors and mappings held by its [Handle]s. Those in use
// are never taken away, so a bound can be passed for as long as they stay in use.
type Cache struct {
	FS
	files, mappings pool
}

// NewCache returns a cache over fsys.
func NewCache(fsys FS, maxFiles, maxMappings int) *Cache {
	c := &Cache{FS: fsys}
	c.files = pool{limit: maxFiles, slots: map[*Handle]int{}, evict: (*Handle).evictFile}
	c.mappings = pool{limit: maxMappings, slots: map[*Handle]int{}, evict: (*Handle).evictMapping}
	return c
}

// Handle returns a handle on an existing file, without touching the disk.
func (c *Cache) Handle(path string) *Handle { return &Handle{cache: c, path: path} }

// Sweep lets go of whatever has not been used since the sweep before.
func (c *Cache) Sweep() {
	c.files.sweep()
	c.mappings.sweep()
}

// Usage returns how many descriptors and mappings are cached.
func (c *Cache) Usage() (files, mappings int) { return c.files.size(), c.mappings.size() }

// pool is the set of handles that hold one kind of resource.
type pool struct {
	limit int
	// evict releases the handle's resource unless it was used since the last call.
	evict func(*Handle)

	mu      sync.Mutex // Taken after Handle.mu.
	members []*Handle
	slots   map[*Handle]int
}

func (p *pool) size() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.members)
}

func (p *pool) add(h *Handle) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.slots[h] = len(p.members)
	p.members = append(p.members, h)
}

func (p *pool) remove(h *Handle) {
	p.mu.Lock()
	defer p.mu.Unlock()
	slot, last := p.slots[h], len(p.members)-1
	p.members[slot] = p.members[last]
	p.slots[p.members[slot]] = slot
	p.members = slices.Delete(p.members, last, last+1)
	delete(p.slots, h)
}

// shrink evicts until the pool is within its limit. Victims are drawn at random,
// because clients visit partitions in a cycle, which is the worst case for LRU.
func (p *pool) shrink() {
	const attempts = 64
	for range attempts {
		p.mu.Lock()
		if len(p.members) <= p.limit {
			p.mu.Unlock()
			return
		}
		victim := p.members[rand.IntN(len(p.members))]
		p.mu.Unlock()
		p.evict(victim)
	}
}

func (p *pool) sweep() {
	p.mu.Lock()
	members := slices.Clone(p.members)
	p.mu.Unlock()
	for _, h := range members {
		p.evict(h)
	}
}
