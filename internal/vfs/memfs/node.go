package memfs

import (
	"maps"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/vfs"
)

// node is a file or a directory.
type node struct {
	modTime time.Time
	locked  bool

	data, syncedData []byte
	dirty            bool

	children, syncedChildren map[string]*node
	changes                  []nameChange // Since the last sync, in order.
}

// nameChange is atomic across a power cut. Either name may be empty.
type nameChange struct {
	from, to string
	node     *node
}

func newDir() *node {
	return &node{modTime: time.Now(), children: map[string]*node{}, syncedChildren: map[string]*node{}}
}

func (n *node) isDir() bool { return n.children != nil }

func (c nameChange) applyTo(children map[string]*node) {
	if children[c.from] == c.node {
		delete(children, c.from)
	}
	if c.to != "" {
		children[c.to] = c.node
	}
}

func (n *node) change(c nameChange) {
	c.applyTo(n.children)
	n.changes = append(n.changes, c)
}

func (n *node) sync() {
	if n.dirty {
		n.syncedData, n.dirty = slices.Clone(n.data), false
	}
	if len(n.changes) > 0 {
		n.syncedChildren, n.changes = maps.Clone(n.children), nil
	}
}

func (n *node) walk(visit func(*node)) {
	visit(n)
	for _, child := range n.children {
		child.walk(visit)
	}
}

func (n *node) info() vfs.Info { return vfs.Info{Size: int64(len(n.data)), ModTime: n.modTime} }
