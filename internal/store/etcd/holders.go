package etcd

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// Holder says whose a session is. A command's is empty.
type Holder struct {
	Broker int32 `json:"broker,omitempty"`
	// Life tells the broker's process from all others.
	Life string `json:"life,omitempty"`
	// Listener is the one on which other brokers reach it.
	Listener string `json:"listener,omitempty"`
}

// Holders returns those of all sessions, by their ids.
func (r reader) Holders(ctx context.Context) (map[int64]Holder, error) {
	answer, err := r.read(ctx, []*pb.RequestOp{ranging(&pb.RangeRequest{Key: []byte(sessionPrefix), RangeEnd: []byte(nodePrefix)})})
	if err != nil {
		return nil, err
	}
	holders := map[int64]Holder{}
	for _, kv := range answer.Responses[0].GetResponseRange().GetKvs() {
		var holder Holder
		if err := unsealJSON(kv, &holder); err != nil {
			return nil, err
		}
		holders[kv.Lease] = holder
	}
	return holders, nil
}

// EndSessionsOf removes at once what a process that is known to be dead has left.
func (s *Store) EndSessionsOf(ctx context.Context, life string) error {
	holders, err := s.Holders(ctx)
	for id, holder := range holders {
		if err == nil && holder.Life == life {
			err = s.revoke(ctx, id)
		}
	}
	return err
}
