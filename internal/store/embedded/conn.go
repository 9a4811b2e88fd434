package embedded

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/millrace-broker/millrace/internal/store"
)

// Conn is one client of a [Tree], with a session and watches of its own.
type Conn struct {
	tree     *Tree
	watches  store.Watches
	sessions store.SessionCallbacks

	// expiring is held from the end of one session to the announcement of the
	// next. It is taken before the tree's lock.
	expiring sync.Mutex

	// Guarded by the tree's lock.
	session int64
	ended   error // why the session is over, or nil
}

var _ store.Store = (*Conn)(nil)

// Connect opens a session on the tree.
func (t *Tree) Connect() *Conn {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastSession++
	c := &Conn{tree: t, session: t.lastSession}
	if t.closed {
		c.ended = store.ErrClosed
	} else {
		t.conns = append(slices.Clip(t.conns), c)
	}
	return c
}

func (c *Conn) usableLocked(ctx context.Context) error {
	if c.ended != nil {
		return c.ended
	}
	return ctx.Err()
}

// read calls view with the node at path, under the tree's lock.
func (c *Conn) read(ctx context.Context, path string, view func(*node)) error {
	c.tree.mu.RLock()
	defer c.tree.mu.RUnlock()
	if err := c.usableLocked(ctx); err != nil {
		return err
	}
	if n := c.tree.nodes[path]; n != nil {
		view(n)
		return nil
	}
	if err := store.CheckPath(path); err != nil {
		return err
	}
	return fmt.Errorf("znode %q: %w", path, store.ErrNoNode)
}

// Get implements [store.Store].
func (c *Conn) Get(ctx context.Context, path string) (data []byte, stat store.Stat, err error) {
	err = c.read(ctx, path, func(n *node) { data, stat = bytes.Clone(n.data), n.fullStat() })
	return data, stat, err
}

// GetEach implements [store.Store].
func (c *Conn) GetEach(ctx context.Context, paths []string) []store.Node {
	nodes := make([]store.Node, len(paths))
	for i, path := range paths {
		nodes[i].Data, nodes[i].Stat, nodes[i].Err = c.Get(ctx, path)
	}
	return nodes
}

// Children implements [store.Store].
func (c *Conn) Children(ctx context.Context, path string) (names []string, err error) {
	err = c.read(ctx, path, func(n *node) { names = slices.Collect(maps.Keys(n.children)) })
	slices.Sort(names)
	return names, err
}

// Exists implements [store.Store].
func (c *Conn) Exists(ctx context.Context, path string) (stat store.Stat, exists bool, err error) {
	err = c.read(ctx, path, func(n *node) { stat, exists = n.fullStat(), true })
	if errors.Is(err, store.ErrNoNode) {
		err = nil
	}
	return stat, exists, err
}

// Multi implements [store.Store].
func (c *Conn) Multi(ctx context.Context, ops ...store.Op) ([]store.Result, error) {
	outcome := c.MultiEach(ctx, [][]store.Op{ops})[0]
	return outcome.Results, outcome.Err
}

// MultiEach implements [store.Store], with one commit for all of txns.
func (c *Conn) MultiEach(ctx context.Context, txns [][]store.Op) []store.Outcome {
	t := c.tree
	t.mu.Lock()
	if err := c.usableLocked(ctx); err != nil {
		t.mu.Unlock()
		return failAll(txns, err)
	}
	outcomes, changed := t.writeLocked(c.session, txns)
	conns := t.conns
	t.mu.Unlock()
	notifyAll(conns, changed)
	return outcomes
}

func notifyAll(conns []*Conn, changed []store.Subject) {
	for _, c := range conns {
		c.watches.Notify(changed...)
	}
}

// WatchData implements [store.Store].
func (c *Conn) WatchData(ctx context.Context, path string, notify func()) (cancel func(), err error) {
	return c.watch(ctx, store.Subject{Path: path}, notify)
}

// WatchChildren implements [store.Store].
func (c *Conn) WatchChildren(ctx context.Context, path string, notify func()) (cancel func(), err error) {
	return c.watch(ctx, store.Subject{Path: path, Children: true}, notify)
}

func (c *Conn) watch(ctx context.Context, subject store.Subject, notify func()) (cancel func(), err error) {
	if _, _, err := c.Exists(ctx, subject.Path); err != nil {
		return nil, err
	}
	return c.watches.Add(subject, notify), nil
}

// Session implements [store.Store].
func (c *Conn) Session() int64 {
	c.tree.mu.RLock()
	defer c.tree.mu.RUnlock()
	return c.session
}

// InContact implements [store.Store].
func (c *Conn) InContact() bool { return true }

// OnSession implements [store.Store].
func (c *Conn) OnSession(f func(store.SessionEvent)) (cancel func()) { return c.sessions.Add(f) }

// Expire ends the session as ZooKeeper would, and starts another. It runs the
// callbacks of both events before it returns. Nothing else expires a session
// on this store; it lets tests do without ZooKeeper.
func (c *Conn) Expire() {
	c.expiring.Lock()
	defer c.expiring.Unlock()
	if !c.endSession(store.ErrSessionExpired) {
		return
	}
	c.sessions.Announce(store.Expired)
	if c.renewSession() {
		c.watches.Notify(c.watches.Subjects()...)
		c.sessions.Announce(store.Established)
	}
}

// endSession reports false if the connection was closed already.
func (c *Conn) endSession(reason error) bool {
	t := c.tree
	t.mu.Lock()
	if errors.Is(c.ended, store.ErrClosed) {
		t.mu.Unlock()
		return false
	}
	c.ended = reason
	if errors.Is(reason, store.ErrClosed) {
		t.conns = slices.DeleteFunc(slices.Clone(t.conns), func(other *Conn) bool { return other == c })
	}
	changed, conns := t.dropEphemeralsLocked(c.session), t.conns
	t.mu.Unlock()
	notifyAll(conns, changed)
	return true
}

// renewSession reports false if the connection was closed meanwhile.
func (c *Conn) renewSession() bool {
	t := c.tree
	t.mu.Lock()
	defer t.mu.Unlock()
	if errors.Is(c.ended, store.ErrClosed) {
		return false
	}
	t.lastSession++
	c.session, c.ended = t.lastSession, nil
	return true
}

// Close implements [store.Store]. The tree stays open.
func (c *Conn) Close() error {
	c.shutDown()
	return nil
}

func (c *Conn) shutDown() {
	c.endSession(store.ErrClosed)
	c.expiring.Lock() // waits for a running callback
	defer c.expiring.Unlock()
}
