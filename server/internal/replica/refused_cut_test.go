package replica

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/peer"
)

// direct answers a fetch from a node's replica. As in Kafka, only a follower reads past the high watermark.
type direct struct{ to *node }

func (d direct) Request(_ context.Context, req kmsg.Request) (kmsg.Response, error) {
	fetch := req.(*kmsg.FetchRequest)
	asked := fetch.Topics[0].Partitions[0]
	read := Read{Isolation: engine.ReadToHighWatermark, Follower: fetch.ReplicaID, FollowerEpoch: -1, Arrived: true}
	if fetch.ReplicaID >= 0 {
		read.Isolation, read.LeaderOnly = engine.ReadToEnd, true
	}
	read.FetchPosition = wire.FetchPosition{
		Offset: asked.FetchOffset, LogStartOffset: asked.LogStartOffset, MaxBytes: asked.PartitionMaxBytes,
		LeaderEpoch: asked.CurrentLeaderEpoch, LastFetchedEpoch: asked.LastFetchedEpoch,
	}
	var fetched Fetched
	err := d.to.partition().Read(&read, &fetched)
	answer := answerWith(fetched.Range.Bounds.HighWatermark, bytesOf(d.to.t, &fetched.Range))
	answer.ErrorCode = errcode.Of(err)
	return fetchResponse(0, answer), nil
}

func (direct) Close() {}

func TestAFollowerThatMustTruncateIsMendedByALeaderThatCannotCommitWithoutIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old, next := newNode(t, 1, "min.insync.replicas=2"), newNode(t, 2, "min.insync.replicas=2")
		old.opts.ConnectPeer = func(int32) peer.Link { return direct{next} }
		tell(role(0, 1, 2), old, next)
		old.write("a", "b")
		next.pull(old, 1)
		acknowledgement := Read{FetchPosition: anyEpoch, Isolation: engine.ReadToEnd, Follower: 2, FollowerEpoch: -1, Arrived: true}
		acknowledgement.Offset = 2
		var unheard Fetched
		must(t, old.partition().Read(&acknowledgement, &unheard))
		unheard.Range.Release()
		old.write("diverged", "too")
		wantEqual(t, "high watermarks", []int64{old.highWatermark(), next.highWatermark()}, []int64{2, 0})

		old.spoilFirstBatch()

		old.hear(&kmsg.UpdateMetadataRequest{Version: 8, ControllerEpoch: 1,
			LiveBrokers: []kmsg.UpdateMetadataRequestLiveBroker{{ID: 1}, {ID: 2}},
			TopicStates: []kmsg.UpdateMetadataRequestTopicState{{
				Topic: t0.Topic, TopicID: topicID,
				PartitionStates: []kmsg.UpdateMetadataRequestTopicPartition{
					{Leader: 2, LeaderEpoch: 1, ISR: []int32{2}, Replicas: []int32{1, 2, 3}},
				},
			}},
		})
		tell(role(1, 2), next, old)
		old.pull(next, 1)
		time.Sleep(time.Second)
		wantEqual(t, "damaged stretches in the end", len(old.stored().Damage()), 0)
		next.wantSilence(next.toController) // Its fetches for the mend did not have it admitted.
		old.pull(next, 2)
		old.wantValues("a", "b")
		next.wantProposal(2, 1)
	})
}
