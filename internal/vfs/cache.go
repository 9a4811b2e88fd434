package vfs

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
)

// Cache bounds the descriptors and mappings held by its [Handle]s. Those in use
// are never taken away, so a bound can be passed for as long as they stay in use.
// When the process is out of descriptors, idle files make way for a call that needs one.
type Cache struct {
	FS
	files, mappings pool
	pinned          atomic.Int64 // How many of the files are in use.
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

// Pinned returns how many descriptors are in use, and so cannot be taken away.
func (c *Cache) Pinned() int { return int(c.pinned.Load()) }

// Open implements FS.
func (c *Cache) Open(path string, flag int) (File, error) {
	f, err := c.FS.Open(path, flag)
	if c.madeWay(err) {
		return c.FS.Open(path, flag)
	}
	return f, err
}

// ReadDir implements FS.
func (c *Cache) ReadDir(path string) ([]Entry, error) {
	entries, err := c.FS.ReadDir(path)
	if c.madeWay(err) {
		return c.FS.ReadDir(path)
	}
	return entries, err
}

// RemoveAll implements FS.
func (c *Cache) RemoveAll(path string) error {
	err := c.FS.RemoveAll(path)
	if c.madeWay(err) {
		return c.FS.RemoveAll(path)
	}
	return err
}

// SyncDir implements FS.
func (c *Cache) SyncDir(path string) error {
	err := c.FS.SyncDir(path)
	if c.madeWay(err) {
		return c.FS.SyncDir(path)
	}
	return err
}

// madeWay closes idle files if err is for want of a descriptor, and reports whether it found any.
// It closes many, as other goroutines may take the first that become free.
func (c *Cache) madeWay(err error) bool {
	const wanted = 64
	if err == nil || !IsExhausted(err) {
		return false
	}
	closed := 0
	for _, h := range c.files.list() {
		if closed < wanted && h.closeIfIdle() {
			closed++
		}
	}
	return closed > 0
}

// pool is the set of handles that hold one kind of resource.
type pool struct {
	limit int
	// evict releases the handle's resource unless it was used since the last call.
	evict func(*Handle)

	mu      sync.Mutex // Taken after Handle.mu.
	members []*Handle
	slots   map[*Handle]int
	count   atomic.Int64 // Of members, to be read without the lock.
}

func (p *pool) size() int { return int(p.count.Load()) }

func (p *pool) list() []*Handle {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.members)
}

func (p *pool) add(h *Handle) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.slots[h] = len(p.members)
	p.members = append(p.members, h)
	p.count.Add(1)
}

func (p *pool) remove(h *Handle) {
	p.mu.Lock()
	defer p.mu.Unlock()
	slot, last := p.slots[h], len(p.members)-1
	p.members[slot] = p.members[last]
	p.slots[p.members[slot]] = slot
	p.members = slices.Delete(p.members, last, last+1)
	delete(p.slots, h)
	p.count.Add(-1)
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
	for _, h := range p.list() {
		p.evict(h)
	}
}
