package engine

import (
	"maps"
	"slices"
	"sync"
)

// nameLocks are a lock for each partition. No two share one, as a holder may be waiting for a stalled disk.
type nameLocks struct {
	mu   sync.Mutex                  // A leaf.
	held map[Partition]chan struct{} // Each is closed on release.
}

func (n *nameLocks) lock(p Partition) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for released := n.held[p]; released != nil; released = n.held[p] {
		n.mu.Unlock()
		<-released
		n.mu.Lock()
	}
	if n.held == nil {
		n.held = map[Partition]chan struct{}{}
	}
	n.held[p] = make(chan struct{})
}

func (n *nameLocks) unlock(p Partition) {
	n.mu.Lock()
	defer n.mu.Unlock()
	close(n.held[p])
	delete(n.held, p)
}

func (n *nameLocks) locked() []Partition {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Keys(n.held))
}
