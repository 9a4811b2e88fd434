package etcd

import (
	"context"
	"encoding/json"
	"errors"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// Roster says which nodes may vote. etcd's list of members cannot, as a voter that has lost its disk leaves that for a while.
type Roster struct {
	Voters []int32 `json:"voters"`
	// Formed is set once all of the founding voters have voted. No broker is served before.
	Formed bool `json:"formed"`

	written int64 // a revision
}

// Roster returns the empty one if the copy has none yet.
func (c Copy) Roster(ctx context.Context) (roster Roster, err error) {
	answer, err := c.read(ctx, []*pb.RequestOp{get([]byte(rosterKey))})
	if err != nil {
		return roster, err
	}
	for _, kv := range answer.Responses[0].GetResponseRange().GetKvs() {
		roster.written = kv.ModRevision
		err = unsealJSON(kv, &roster)
	}
	return roster, err
}

// Write stores a roster that was read and changed, unless another has been stored since.
func (r Roster) Write(ctx context.Context, server Server) error {
	body, err := json.Marshal(r)
	if err != nil {
		return err
	}
	key := []byte(rosterKey)
	answer, err := server.Txn(ctx, &pb.TxnRequest{
		Compare: []*pb.Compare{writtenAt(key, r.written)}, Success: []*pb.RequestOp{put(key, seal(key, body), 0)},
	})
	if err == nil && !answer.Succeeded {
		err = errors.New("the list of voters has changed meanwhile")
	}
	return err
}
