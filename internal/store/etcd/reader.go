package etcd

import (
	"context"
	"errors"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/millrace-broker/millrace/internal/store"
)

// nodesAtOnce bounds a read of many nodes, so that a voter's other work need not wait for long.
const nodesAtOnce = 2000

// reader is the reading half of a store.
type reader struct {
	// read answers ranges at one revision. Every value in them has passed its checksum.
	read func(ctx context.Context, ranges []*pb.RequestOp) (*pb.TxnResponse, error)
}

// Get implements [store.Store].
func (r reader) Get(ctx context.Context, path string) ([]byte, store.Stat, error) {
	found := r.GetEach(ctx, []string{path})[0]
	return found.Data, found.Stat, found.Err
}

// Exists implements [store.Store].
func (r reader) Exists(ctx context.Context, path string) (store.Stat, bool, error) {
	_, stat, err := r.Get(ctx, path)
	if errors.Is(err, store.ErrNoNode) {
		return stat, false, nil
	}
	return stat, err == nil, err
}

// GetEach implements [store.Store].
func (r reader) GetEach(ctx context.Context, paths []string) []store.Node {
	nodes := make([]store.Node, len(paths))
	var valid []int
	for i, path := range paths {
		if nodes[i].Err = store.CheckPath(path); nodes[i].Err == nil {
			valid = append(valid, i)
		}
	}
	for chunk := range slices.Chunk(valid, nodesAtOnce) {
		ranges := make([]*pb.RequestOp, 0, 2*len(chunk))
		for _, i := range chunk {
			ranges = append(ranges, get(nodeKey(paths[i])), countChildren(paths[i]))
		}
		answer, err := r.read(ctx, ranges)
		for n, i := range chunk {
			if nodes[i].Err = err; err != nil {
				continue
			}
			found, err := nodeIn(answer.Responses[2*n], paths[i])
			if nodes[i].Err = err; err == nil {
				nodes[i].Data, nodes[i].Stat = found.data, found.stat
				nodes[i].Stat.NumChildren = int32(answer.Responses[2*n+1].GetResponseRange().GetCount())
			}
		}
	}
	return nodes
}

// nodeIn returns the node that a range has found. The root exists without a key.
func nodeIn(answer *pb.ResponseOp, path string) (node, error) {
	switch kvs := answer.GetResponseRange().GetKvs(); {
	case len(kvs) > 0:
		return decodeNode(kvs[0])
	case path == "/":
		return node{}, nil
	}
	return node{}, &store.OpError{Path: path, Err: store.ErrNoNode}
}

// Children implements [store.Store].
func (r reader) Children(ctx context.Context, path string) ([]string, error) {
	if err := store.CheckPath(path); err != nil {
		return nil, err
	}
	from, to := childKeys(path)
	answer, err := r.read(ctx, []*pb.RequestOp{get(nodeKey(path)), ranging(&pb.RangeRequest{Key: from, RangeEnd: to, KeysOnly: true})})
	if err != nil {
		return nil, err
	}
	if _, err := nodeIn(answer.Responses[0], path); err != nil {
		return nil, err
	}
	children := answer.Responses[1].GetResponseRange().GetKvs()
	names := make([]string, len(children))
	for i, kv := range children {
		if len(kv.Key) <= len(from) {
			return nil, ErrDamaged
		}
		names[i] = string(kv.Key[len(from):])
	}
	return names, nil
}

// checkAnswer makes sure that there is an answer to each range, and that its values are whole.
func checkAnswer(ranges []*pb.RequestOp, answer *pb.TxnResponse) error {
	if len(answer.GetResponses()) != len(ranges) {
		return ErrDamaged
	}
	for i, response := range answer.Responses {
		if ranges[i].GetRequestRange().GetKeysOnly() {
			continue
		}
		for _, kv := range response.GetResponseRange().GetKvs() {
			if _, err := unseal(kv); err != nil {
				return err
			}
		}
	}
	return nil
}
