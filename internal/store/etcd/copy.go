package etcd

import (
	"context"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/millrace-broker/millrace/internal/store"
)

// Server is the part of an etcd server in this process that holds the keys.
type Server interface {
	Txn(context.Context, *pb.TxnRequest) (*pb.TxnResponse, error)
}

// Copy reads a voter's own copy of the tree. That needs no majority, and may be out of date.
type Copy struct{ reader }

var _ store.Reader = Copy{}

// CopyIn returns the copy that a server holds.
func CopyIn(server Server) Copy {
	return Copy{reader{func(ctx context.Context, ranges []*pb.RequestOp) (*pb.TxnResponse, error) {
		for _, r := range ranges {
			r.GetRequestRange().Serializable = true
		}
		answer, err := server.Txn(ctx, &pb.TxnRequest{Success: ranges})
		if err != nil {
			return nil, err
		}
		return answer, checkAnswer(ranges, answer)
	}}}
}

// Verify reads every value, and returns [ErrDamaged] if one is not what was written.
func (c Copy) Verify(ctx context.Context) error {
	const keysAtOnce = 5000
	for from := []byte(sessionPrefix); ctx.Err() == nil; {
		answer, err := c.read(ctx, []*pb.RequestOp{ranging(&pb.RangeRequest{Key: from, RangeEnd: []byte(rosterKey + "\x00"), Limit: keysAtOnce})})
		if err != nil {
			return err
		}
		kvs := answer.Responses[0].GetResponseRange().GetKvs()
		if len(kvs) < keysAtOnce {
			return nil
		}
		from = slices.Concat(kvs[len(kvs)-1].Key, []byte{0})
	}
	return ctx.Err()
}
