package replica

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// sharedPrefix reads from the leader what a follower that waits to truncate knows as committed. A new leader's high
// watermark may be lower, and may not move until this follower is in sync. Only a follower's fetch reads past that.
//
// The leader takes the offset of such a fetch for the end of this log. That commits nothing new, and as the offset
// lies before the leader's epoch, it admits nobody to the in-sync set.
type sharedPrefix struct {
	kmsg.Requestor
	follower, leader int32
	leaderEpoch      int32
	end              int64
}

// sharedPrefixOf returns one that is empty unless a truncation of records from an earlier epoch is waiting.
func (p *Partition) sharedPrefixOf(log *engine.Log, state *metadata.Partition) sharedPrefix {
	_, leaderEpoch, _ := p.standing()
	cut := p.refusedCut.Load()
	if latest, _ := log.Replica().LatestEpoch(); cut == nil || latest >= leaderEpoch {
		return sharedPrefix{}
	}
	return sharedPrefix{
		follower: p.m.opts.BrokerID, leader: state.Leader, leaderEpoch: leaderEpoch, end: min(*cut, log.Bounds().HighWatermark),
	}
}

// Request sends the fetch of a [fetcher.Peer] as a follower's, and gives the end of the prefix as the high watermark.
func (s sharedPrefix) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	fetch := req.(*kmsg.FetchRequest)
	fetch.ReplicaID = s.follower
	fetch.Topics[0].Partitions[0].CurrentLeaderEpoch = s.leaderEpoch
	resp, err := fetch.RequestWith(ctx, s.Requestor)
	if err != nil {
		return nil, err
	}
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			topic.Partitions[i].HighWatermark = s.end
		}
	}
	return resp, nil
}
