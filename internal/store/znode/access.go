package znode

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/millrace-broker/millrace/internal/store"
)

// read gets one node and decodes it, naming the node in any error.
func read[T any](ctx context.Context, s store.Reader, node string, decode func([]byte) (T, error)) (T, store.Stat, error) {
	var contents T
	data, stat, err := s.Get(ctx, node)
	if err == nil {
		contents, err = decode(data)
	}
	if err != nil {
		return contents, stat, fmt.Errorf("read %s: %w", node, err)
	}
	return contents, stat, nil
}

// readEach gets the node of each key in one batch and passes it to decode. Missing nodes are left
// out. Nodes that decode refuses are reported in skipped.
func readEach[K any](ctx context.Context, s store.Reader, keys []K, pathOf func(K) string,
	decode func(K, store.Node) error,
) (skipped []error, err error) {
	paths := make([]string, len(keys))
	for i, key := range keys {
		paths[i] = pathOf(key)
	}
	for i, node := range s.GetEach(ctx, paths) {
		if errors.Is(node.Err, store.ErrNoNode) {
			continue
		}
		if node.Err != nil {
			return nil, fmt.Errorf("read %s: %w", paths[i], node.Err)
		}
		if err := decode(keys[i], node); err != nil {
			skipped = append(skipped, fmt.Errorf("read %s: %w", paths[i], err))
		}
	}
	return skipped, nil
}

// Children lists a node's children in order. A missing node has none.
func Children(ctx context.Context, s store.Reader, parent string) ([]string, error) {
	names, err := s.Children(ctx, parent)
	if err != nil && !errors.Is(err, store.ErrNoNode) {
		return nil, fmt.Errorf("list %s: %w", parent, err)
	}
	return names, nil
}

// ensure creates those of the nodes and their ancestors that are missing, with null data, and
// runs the further operations in the same transaction.
func ensure(ctx context.Context, s store.Store, nodes []string, further ...store.Op) error {
	var paths []string
	for _, node := range nodes {
		for ; node != "/"; node = path.Dir(node) {
			paths = append(paths, node)
		}
	}
	slices.Sort(paths) // A parent sorts before its children.
	paths = slices.Compact(paths)
	for {
		var ops []store.Op
		for i, node := range s.GetEach(ctx, paths) {
			if errors.Is(node.Err, store.ErrNoNode) {
				ops = append(ops, store.Create(paths[i], nil, store.Persistent))
			} else if node.Err != nil {
				return node.Err
			}
		}
		missing := len(ops)
		ops = append(ops, further...)
		if len(ops) == 0 {
			return nil
		}
		_, err := s.Multi(ctx, ops...)
		lostRace := errors.Is(err, store.ErrNodeExists) && failedOp(err) < missing
		if !lostRace {
			return err
		}
	}
}

// failedOp returns the position of the operation that failed a transaction, or -1.
func failedOp(err error) int {
	if opErr, ok := errors.AsType[*store.OpError](err); ok {
		return opErr.Index
	}
	return -1
}

// confirm resolves a write of data to node that ended in err: if its outcome is unknown and the
// node holds the data, the write succeeded.
func confirm(ctx context.Context, s store.Store, err error, node string, data []byte) error {
	if !errors.Is(err, store.ErrMaybeApplied) {
		return err
	}
	stored, _, readErr := s.Get(ctx, node)
	if readErr != nil && !errors.Is(readErr, store.ErrNoNode) {
		return readErr
	}
	if readErr == nil && bytes.Equal(stored, data) {
		return nil
	}
	return err
}

// put sets a node that exists, at the given version, or creates one that does not.
func put(node string, data []byte, exists bool, version int32) store.Op {
	if exists {
		return store.Set(node, data, version)
	}
	return store.Create(node, data, store.Persistent)
}
