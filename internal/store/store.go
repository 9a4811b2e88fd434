// Package store defines the tree of znodes that holds a cluster's metadata.
//
// The tree has ZooKeeper's semantics. Package zookeeper implements it on an
// Apache ZooKeeper ensemble, package etcd on the quorum and package embedded in
// a local file; package storetest holds all to one contract.
//
// A Store is safe for concurrent use. A write that has returned without an
// error survives a crash, unless the node is ephemeral. Nil data and empty
// data are distinct, as they are to Kafka.
package store

import "context"

// Reader is the reading half of a [Store].
type Reader interface {
	// Get returns a node's data, which the caller may keep.
	Get(ctx context.Context, path string) ([]byte, Stat, error)

	// GetEach reads many nodes at once. The result is in the order of paths.
	GetEach(ctx context.Context, paths []string) []Node

	// Children returns the sorted names of a node's children.
	Children(ctx context.Context, path string) ([]string, error)

	// Exists reports whether there is a node at path.
	Exists(ctx context.Context, path string) (Stat, bool, error)
}

// Store is one client's view of the tree, through a succession of sessions.
//
// Reads are retried across lost connections until ctx ends. A write whose
// connection was lost is retried too, so a write that checks no version may
// take effect twice; if the retry fails, the error also matches
// [ErrMaybeApplied]. A call never crosses into a later session: it fails with
// [ErrSessionExpired].
type Store interface {
	Reader

	// Multi applies all of ops or none. If one is refused, the error is an
	// [*OpError] that says which.
	Multi(ctx context.Context, ops ...Op) ([]Result, error)

	// MultiEach applies independent transactions, in no defined order, for
	// much less than the cost of a Multi each. The result is in the order of
	// txns.
	MultiEach(ctx context.Context, txns [][]Op) []Outcome

	// WatchData calls notify when the node at path is created, changed or
	// deleted. The watch is armed on return and stays so until it is
	// cancelled, across sessions too. Calls may be coalesced or spurious, so
	// notify means "read it again", and one may be under way when cancel
	// returns. It must not block or use the store.
	WatchData(ctx context.Context, path string, notify func()) (cancel func(), err error)

	// WatchChildren is like WatchData for the set of a node's children. The
	// node need not exist.
	WatchChildren(ctx context.Context, path string, notify func()) (cancel func(), err error)

	// Session returns the id of the current session, which is the
	// EphemeralOwner of the nodes that it creates.
	Session() int64

	// InContact reports whether the store has answered within the session's time-out.
	// If it has not, other clients may already have seen the session end.
	InContact() bool

	// OnSession registers a callback for the end of a session and the start of
	// the next. Callbacks run one at a time, in order of registration, and may
	// block and use the store, but not close it. The next session is opened
	// only after every callback has returned from [Expired].
	OnSession(func(SessionEvent)) (cancel func())

	// Close ends the session, which removes its ephemeral nodes, and waits for
	// a running callback. It is safe to repeat.
	Close() error
}

// Stat is what the tree records about a node. A zxid numbers a transaction;
// a later transaction has a higher one.
type Stat struct {
	Czxid, Mzxid     int64 // of the creation and of the last change of data
	Version          int32 // how often the data has been set
	CtimeMs, MtimeMs int64
	EphemeralOwner   int64 // a session id, or 0 for a persistent node
	NumChildren      int32
}

// Node is the answer to one read of [Store.GetEach].
type Node struct {
	Data []byte
	Stat Stat
	Err  error
}

// SessionEvent is a step from one session to the next.
type SessionEvent int8

const (
	// Expired means that the session is over and its ephemeral nodes are gone,
	// or are about to go.
	Expired SessionEvent = iota + 1
	// Established means that a new session has replaced an expired one.
	Established
)

func (e SessionEvent) String() string {
	if e == Expired {
		return "expired"
	}
	return "established"
}
