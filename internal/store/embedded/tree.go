// Package embedded is the metadata store of a broker that runs without
// ZooKeeper: a znode tree in memory, persisted to one bbolt file.
//
// A [Tree] stands in for the ensemble and a [Conn] for one client of it. Both
// are safe for concurrent use. A write is on disk before anyone can read it or
// is told of it. Ephemeral nodes never reach the disk, and zxids keep rising
// across restarts and crashes.
package embedded

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/millrace-broker/millrace/internal/store"
)

// zxidLease is how many zxids one write to the file sets aside, so that
// transactions on ephemeral nodes need no write of their own.
const zxidLease = 1 << 20

// Options configure [Open].
type Options struct {
	// OnFailure is called once, on a goroutine of its own, if the file can no
	// longer be trusted. Every later write fails. A full disk is no such
	// failure: it fails only the writes that do not fit.
	OnFailure func(error)
}

// Tree is a znode tree.
type Tree struct {
	file      *file // nil if the tree is in memory only
	onFailure func(error)

	// mu guards the fields below and the sessions of all connections. It is
	// held across the fsync of a write, and never during a callback.
	mu          sync.RWMutex
	nodes       map[string]*node // by path
	zxid        int64            // the last one given out
	zxidLimit   int64            // on disk: no zxid above it has been given out
	lastSession int64
	conns       []*Conn // replaced, never changed in place
	failure     error
	closed      bool
}

type node struct {
	data     []byte
	stat     store.Stat // but for NumChildren
	sequence int32      // for the next sequential child
	children map[string]struct{}
}

func (n *node) fullStat() store.Stat {
	stat := n.stat
	stat.NumChildren = int32(len(n.children))
	return stat
}

// InMemory returns an empty tree that is never written to disk.
func InMemory() *Tree {
	return &Tree{nodes: map[string]*node{"/": {}}}
}

// Open loads the tree from the one of dirs that holds its file. If none does
// the tree is empty, and its first write creates the file in dirs[0]. The
// caller must have locked the directories.
func Open(dirs []string, options Options) (*Tree, error) {
	path, found, err := locate(dirs)
	if err != nil {
		return nil, err
	}
	t := InMemory()
	t.file, t.onFailure = &file{path: path}, options.OnFailure
	if found {
		if t.zxidLimit, err = t.file.load(t.restore); err != nil {
			return nil, err
		}
		t.zxid = t.zxidLimit
	}
	return t, nil
}

// Copy is [Open] for a reader: the tree is in memory only, and the file is left as it is.
func Copy(dirs []string) (*Tree, error) {
	path, found, err := locate(dirs)
	if err != nil {
		return nil, err
	}
	t, f := InMemory(), &file{path: path, readOnly: true}
	if !found {
		return t, nil
	}
	if t.zxid, err = f.load(t.restore); err != nil {
		return nil, err
	}
	return t, f.close()
}

// Exists reports whether one of dirs holds a tree's file, without opening it.
func Exists(dirs []string) (bool, error) {
	_, found, err := locate(dirs)
	return found, err
}

// restore adds a node read from the file, where parents precede their children.
func (t *Tree) restore(path string, n *node) error {
	if path == "/" {
		t.nodes[path] = n
		return nil
	}
	if parent, _ := store.Split(path); t.nodes[parent] == nil {
		return errors.New("its parent is missing")
	}
	t.linkLocked(path, n)
	return nil
}

// Dir returns the directory of the tree's file, or "" if it is in memory only.
func (t *Tree) Dir() string {
	if t.file == nil {
		return ""
	}
	return t.file.dir()
}

// Close closes every connection and the file. It is safe to repeat.
func (t *Tree) Close() error {
	t.mu.Lock()
	conns, wasClosed := t.conns, t.closed
	t.closed = true
	t.mu.Unlock()
	for _, c := range conns {
		c.shutDown()
	}
	if wasClosed || t.file == nil {
		return nil
	}
	return t.file.close()
}

func (t *Tree) linkLocked(path string, n *node) {
	parentPath, name := store.Split(path)
	parent := t.nodes[parentPath]
	if parent.children == nil {
		parent.children = make(map[string]struct{})
	}
	parent.children[name] = struct{}{}
	t.nodes[path] = n
}

func (t *Tree) unlinkLocked(path string) {
	parentPath, name := store.Split(path)
	delete(t.nodes[parentPath].children, name)
	delete(t.nodes, path)
}

// writeLocked applies txns and persists those that succeed, in one commit. It
// returns what they changed.
func (t *Tree) writeLocked(session int64, txns [][]store.Op) ([]store.Outcome, []store.Subject) {
	if t.failure != nil {
		return failAll(txns, t.failure), nil
	}
	e := edit{tree: t, session: session, nowMs: time.Now().UnixMilli()}
	outcomes := make([]store.Outcome, len(txns))
	for i, ops := range txns {
		outcomes[i].Results, outcomes[i].Err = e.transact(ops)
	}
	if err := t.persistLocked(e.changes); err != nil {
		e.rollBack(0)
		return failAll(txns, err), nil
	}
	return outcomes, subjectsOf(e.changes)
}

func failAll(txns [][]store.Op, err error) []store.Outcome {
	return slices.Repeat([]store.Outcome{{Err: err}}, len(txns))
}

func (t *Tree) persistLocked(changes []change) error {
	if t.file == nil || len(changes) == 0 {
		return nil
	}
	dirty := make(map[string]*node, len(changes))
	for _, c := range changes {
		if !c.persistent {
			continue
		}
		dirty[c.path] = nil
		if n := t.nodes[c.path]; n != nil && n.stat.EphemeralOwner == 0 {
			dirty[c.path] = n
		}
	}
	if len(dirty) == 0 && t.zxid <= t.zxidLimit {
		return nil
	}
	limit := t.zxid + zxidLease
	err := t.file.commit(dirty, limit)
	switch {
	case err == nil:
		t.zxidLimit = limit
	case !outOfSpace(err):
		t.failure = err
		if t.onFailure != nil {
			go t.onFailure(err)
		}
	}
	return err
}

// dropEphemeralsLocked removes a session's nodes and returns what that changed.
func (t *Tree) dropEphemeralsLocked(session int64) []store.Subject {
	e := edit{tree: t}
	for path, n := range t.nodes {
		if n.stat.EphemeralOwner == session {
			e.remove(path, n)
		}
	}
	return subjectsOf(e.changes)
}

func subjectsOf(changes []change) []store.Subject {
	subjects := make(map[store.Subject]struct{}, len(changes))
	for _, c := range changes {
		if c.kind == sequenceDrawn {
			continue
		}
		subjects[store.Subject{Path: c.path}] = struct{}{}
		if c.kind == createdOrDeleted {
			parent, _ := store.Split(c.path)
			subjects[store.Subject{Path: parent, Children: true}] = struct{}{}
			subjects[store.Subject{Path: c.path, Children: true}] = struct{}{}
		}
	}
	return slices.Collect(maps.Keys(subjects))
}
