package store

import (
	"errors"
	"fmt"
)

// Reasons for which the tree refuses an operation.
var (
	ErrNoNode          = errors.New("node does not exist")
	ErrNodeExists      = errors.New("node already exists")
	ErrBadVersion      = errors.New("node has another version")
	ErrNotEmpty        = errors.New("node has children")
	ErrEphemeralParent = errors.New("an ephemeral node cannot have children")
	ErrInvalidPath     = errors.New("not a valid node path")
	ErrNoAuth          = errors.New("not permitted by the node's ZooKeeper ACL")
)

// Reasons for which a whole call fails.
var (
	ErrSessionExpired = errors.New("metadata session expired")
	ErrClosed         = errors.New("metadata store is closed")
	ErrTooLarge       = errors.New("metadata write is too large")

	// ErrMaybeApplied accompanies another error when an earlier attempt at the
	// same write may have taken effect. Read the node back and compare.
	ErrMaybeApplied = errors.New("an earlier attempt may have been applied")
)

// OpError names the operation that failed a transaction.
type OpError struct {
	Index int // among the transaction's operations
	Path  string
	Err   error
}

func (e *OpError) Error() string { return fmt.Sprintf("znode %q: %v", e.Path, e.Err) }

func (e *OpError) Unwrap() error { return e.Err }
