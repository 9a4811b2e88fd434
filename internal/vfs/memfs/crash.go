package memfs

import (
	"maps"
	"math/rand/v2"
	"slices"
)

// Kill returns the file system as the next process would find it if this one
// died now: whole, but with as much unsynced as before. m is not affected.
func (m *FS) Kill() *FS {
	m.mu.Lock()
	defer m.mu.Unlock()
	copies := map[*node]*node{}
	var clone func(*node) *node
	clone = func(n *node) *node {
		if c := copies[n]; c != nil {
			return c
		}
		c := &node{modTime: n.modTime, data: slices.Clone(n.data), syncedData: n.syncedData, dirty: n.dirty}
		copies[n] = c
		if n.isDir() {
			c.children, c.syncedChildren = mapNodes(n.children, clone), mapNodes(n.syncedChildren, clone)
			for _, change := range n.changes {
				c.changes = append(c.changes, nameChange{change.from, change.to, clone(change.node)})
			}
		}
		return c
	}
	return &FS{root: clone(m.root), capacity: m.capacity}
}

func mapNodes(nodes map[string]*node, f func(*node) *node) map[string]*node {
	mapped := make(map[string]*node, len(nodes))
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		mapped[name] = f(nodes[name])
	}
	return mapped
}

// sectorSize is small, so that small test files are torn too.
const sectorSize = 64

// PowerCut returns what the disk might hold if the power failed now: all that
// was synced, and a random part of the other sectors and names. m is not affected.
func (m *FS) PowerCut(rng *rand.Rand) *FS {
	m.mu.Lock()
	defer m.mu.Unlock()
	odds := [...]float64{0, 0.3, 0.6, 0.9}[rng.IntN(4)]
	survives := func() bool { return rng.Float64() < odds }
	var cut func(*node) *node
	cut = func(n *node) *node {
		c := &node{modTime: n.modTime, data: slices.Clone(n.syncedData)}
		if n.isDir() {
			children := maps.Clone(n.syncedChildren)
			for _, change := range n.changes {
				if survives() {
					change.applyTo(children)
				}
			}
			c.children = mapNodes(children, cut)
			c.syncedChildren = maps.Clone(c.children)
		} else if n.dirty {
			c.data = tear(n.syncedData, n.data, rng, survives)
		}
		c.syncedData = slices.Clone(c.data)
		return c
	}
	return &FS{root: cut(m.root), capacity: m.capacity}
}

// tear mixes a file's synced and present contents.
func tear(synced, present []byte, rng *rand.Rand, survives func() bool) []byte {
	size := len(synced)
	if survives() {
		size = len(present)
	} else if len(present) > size && survives() {
		size += rng.IntN(len(present) - size)
	}
	torn := make([]byte, size)
	copy(torn, synced)
	whole := survives()
	for at := 0; at < min(size, len(present)); at += sectorSize {
		if whole || survives() {
			copy(torn[at:], present[at:min(at+sectorSize, len(present))])
		}
	}
	return torn
}
