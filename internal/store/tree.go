package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
)

// EnsurePath creates the node at path and its ancestors, with null data, where
// they are missing. It looks no higher than the first node that exists, and reads
// no data, so it works below nodes that are closed to this client.
func EnsurePath(ctx context.Context, s Store, path string) error {
	for {
		missing, err := missingNodes(ctx, s, path)
		if err != nil || len(missing) == 0 {
			return err
		}
		_, err = s.Multi(ctx, missing...)
		if !errors.Is(err, ErrNodeExists) && !errors.Is(err, ErrNoNode) {
			return err
		}
		// Another client changed the path meanwhile: look again.
	}
}

// missingNodes returns the creates that lead to path, from the top down.
func missingNodes(ctx context.Context, s Store, path string) ([]Op, error) {
	var creates []Op
	for ; path != "/"; path, _ = Split(path) {
		_, exists, err := s.Exists(ctx, path)
		if err != nil {
			return nil, err
		}
		if exists {
			break
		}
		creates = append(creates, Create(path, nil, Persistent))
	}
	slices.Reverse(creates)
	return creates, nil
}

// Entry is a node found by [ReadTree].
type Entry struct {
	Path string
	Data []byte
	Stat Stat
}

// ReadTree returns the node at path and everything below it, parents before
// their children, or nothing if there is no such node. It is not a snapshot.
func ReadTree(ctx context.Context, s Reader, path string) ([]Entry, error) {
	var entries []Entry
	for level := []string{path}; len(level) > 0; {
		var parents []string
		for i, node := range s.GetEach(ctx, level) {
			if errors.Is(node.Err, ErrNoNode) {
				continue
			}
			if node.Err != nil {
				return nil, node.Err
			}
			entries = append(entries, Entry{Path: level[i], Data: node.Data, Stat: node.Stat})
			if node.Stat.NumChildren > 0 {
				parents = append(parents, level[i])
			}
		}
		var err error
		if level, err = childPaths(ctx, s, parents); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// childPaths lists the children of all parents, with the reads pipelined.
func childPaths(ctx context.Context, s Reader, parents []string) ([]string, error) {
	const concurrentReads = 32
	var group errgroup.Group
	group.SetLimit(concurrentReads)
	paths := make([][]string, len(parents))
	for i, parent := range parents {
		group.Go(func() error {
			names, err := s.Children(ctx, parent)
			if errors.Is(err, ErrNoNode) {
				return nil
			}
			for _, name := range names {
				paths[i] = append(paths[i], Join(parent, name))
			}
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(paths...), err
}

// DeleteTree removes the node at path and everything below it; a missing node
// is no error. A large tree takes several transactions.
func DeleteTree(ctx context.Context, s Store, path string) error {
	for {
		entries, err := ReadTree(ctx, s, path)
		if err != nil {
			return fmt.Errorf("deleting %q: %w", path, err)
		}
		var deletions []Op
		for _, entry := range slices.Backward(entries) {
			deletions = append(deletions, Delete(entry.Path, AnyVersion))
		}
		err = ApplyInOrder(ctx, s, deletions)
		if !errors.Is(err, ErrNoNode) && !errors.Is(err, ErrNotEmpty) {
			return err
		}
		// The tree changed while it was being deleted: list it again.
	}
}

// ApplyInOrder applies ops in few transactions, each well within ZooKeeper's size limit. It stops at the first that fails.
func ApplyInOrder(ctx context.Context, s Store, ops []Op) error {
	for _, run := range Pack(slices.Collect(slices.Chunk(ops, 1)), MaxTxnBytes/4) {
		if _, err := s.Multi(ctx, slices.Concat(run...)...); err != nil {
			return err
		}
	}
	return nil
}
