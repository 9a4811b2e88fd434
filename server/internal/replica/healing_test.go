package replica

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

func TestAWithdrawingLeaderServesUntilTheControllerActsAndThenAsksForARole(t *testing.T) {
	for name, successor := range map[string]int32{"another leads": 2, "the others have gone": metadata.NoBroker} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := newNode(t, 1)
				tell(role(0, 1, 2), n)
				n.withdraw(n.partition(), withdrawal{})
				n.withdraw(n.partition(), withdrawal{})
				if _, err := n.partition().Log(0); err != nil || n.storageReports != 1 {
					t.Fatalf("after %d reports it answers %v", n.storageReports, err)
				}
				if err := n.take(role(0, 1, 2)); errcode.Of(err) != kerr.KafkaStorageError.Code {
					t.Fatalf("the role was answered with %v", err)
				}
				n.hear(&kmsg.UpdateMetadataRequest{Version: 8, ControllerEpoch: 1, TopicStates: []kmsg.UpdateMetadataRequestTopicState{{
					Topic: t0.Topic, TopicID: topicID,
					PartitionStates: []kmsg.UpdateMetadataRequestTopicPartition{
						{Leader: successor, LeaderEpoch: 1, ISR: []int32{2}, Replicas: []int32{1, 2, 3}},
					},
				}}})
				if n.storageReports != 2 {
					t.Errorf("it made %d reports", n.storageReports)
				}
				must(t, n.take(role(2, 1, 2)))
			})
		})
	}
}

func TestTheLastReplicaInSyncDoesNotWithdraw(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, 1)
		tell(role(0, 1, 2), n)
		n.write("a")
		n.spoilFirstBatch()
		n.withdraw(n.partition(), withdrawal{recopy: true, source: 2})
		must(t, n.take(role(1, 1)))
		must(t, n.take(role(2, 1, 2)))
	})
}

func TestARepeatedOffsetIsCheckedSoonAndThenSeldom(t *testing.T) {
	var r repeats
	for offset := range int64(1000) {
		if r.note(offset) {
			t.Fatalf("a reader that moves on is suspected at %d", offset)
		}
	}
	var checks []int
	for count := 1; count <= 100; count++ {
		if r.note(5000) {
			checks = append(checks, count)
		}
	}
	if len(checks) != 5 || checks[0] != firstSuspectRepeat {
		t.Errorf("checked at counts %v", checks)
	}
}

// peerWithoutRecords is an in-sync follower that has nothing beyond the high watermark.
type peerWithoutRecords struct{ highWatermark int64 }

func (p peerWithoutRecords) Request(context.Context, kmsg.Request) (kmsg.Response, error) {
	return fetchResponse(0, answerWith(p.highWatermark)), nil
}

func (peerWithoutRecords) Close() {}

func TestAPeerWithoutTheRecordsLeadsBetterOnlyIfTheyWereNeverCommitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, 1)
		tell(role(0, 1), n)
		n.write("committed")
		tell(role(1, 1, 2), n)
		n.write("uncommitted")
		peers := sources{p: n.partition(), log: n.stored(), peers: []source{{id: 2, inSync: true, link: peerWithoutRecords{1}}}}
		if peers.betterLeaderFor(t.Context(), engine.Damage{From: 0, To: 1}) {
			t.Error("it gives way to a peer that cannot serve the records either")
		}
		if !peers.betterLeaderFor(t.Context(), engine.Damage{From: 1, To: 2}) {
			t.Error("it leads on with records that no follower can copy")
		}
	})
}
