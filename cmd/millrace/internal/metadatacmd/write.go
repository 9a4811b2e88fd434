package metadatacmd

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// writeTo makes s hold the snapshot, which must have a cluster id. Of the
// other nodes in s, it deletes those in obsolete, which lists children last.
func (snap snapshot) writeTo(ctx context.Context, s store.Store, obsolete []string) error {
	if err := markInterrupted(ctx, s); err != nil {
		return err
	}
	var ops []store.Op
	for _, path := range slices.Backward(obsolete) {
		ops = append(ops, store.Delete(path, store.AnyVersion))
	}
	paths := make([]string, len(snap.nodes))
	for i, n := range snap.nodes {
		paths[i] = n.path
	}
	var finish store.Op
	for i, held := range s.GetEach(ctx, paths) {
		switch n := snap.nodes[i]; {
		case errors.Is(held.Err, store.ErrNoNode):
			ops = append(ops, store.Create(n.path, n.data, store.Persistent))
		case held.Err != nil:
			return held.Err
		case n.path == znode.ClusterIDPath:
			finish = store.Set(n.path, n.data, held.Stat.Version)
		case !bytes.Equal(held.Data, n.data) || (held.Data == nil) != (n.data == nil):
			ops = append(ops, store.Set(n.path, n.data, held.Stat.Version))
		}
	}
	if err := store.ApplyInOrder(ctx, s, ops); err != nil {
		return err
	}
	if err := raiseBrokerSequence(ctx, s, min(snap.brokerSequence, maxBrokerSequence)); err != nil {
		return err
	}
	_, err := s.Multi(ctx, finish)
	return err
}

func markInterrupted(ctx context.Context, s store.Store) error {
	parent, _ := store.Split(znode.ClusterIDPath)
	if err := store.EnsurePath(ctx, s, parent); err != nil {
		return err
	}
	_, err := s.Multi(ctx, store.Create(znode.ClusterIDPath, []byte(interruptedMark), store.Persistent))
	if errors.Is(err, store.ErrNodeExists) {
		_, err = s.Multi(ctx, store.Set(znode.ClusterIDPath, []byte(interruptedMark), store.AnyVersion))
	}
	return err
}

func raiseBrokerSequence(ctx context.Context, s store.Store, sequence int32) error {
	if err := znode.CreateRoots(ctx, s); err != nil {
		return err
	}
	data, stat, err := s.Get(ctx, znode.BrokerSequencePath)
	if err != nil || stat.Version >= sequence {
		return err
	}
	count := store.Set(znode.BrokerSequencePath, data, store.AnyVersion)
	return store.ApplyInOrder(ctx, s, slices.Repeat([]store.Op{count}, int(sequence-stat.Version)))
}
