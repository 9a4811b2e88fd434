package node

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/segment/batch"
)

// Answers to odd requests, as Kafka 3.9 gives them. test/interop/differential compares with Kafka itself.

func TestARefusedBatchTellsWhereTheLogStarts(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 1)
	conn := b.connect()
	at := func(sequence int32) []byte {
		return batchOf(batch.Builder{Producer: &batch.Producer{ID: 7, BaseSequence: sequence}}, "a", "b")
	}
	wantCode(t, produce(t, conn, "orders", 0, at(0)).ErrorCode, nil)
	ask[*kmsg.DeleteRecordsResponse](t, conn, 2, &kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic: "orders", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 1}},
	}}})
	refused := produce(t, conn, "orders", 0, at(5))
	wantCode(t, refused.ErrorCode, kerr.OutOfOrderSequenceNumber)
	wantEqual(t, "log start", refused.LogStartOffset, 1)
	wantEqual(t, "log start of no log", produce(t, conn, "orders", 1, at(0)).LogStartOffset, -1)
}

func TestATopicIDWhereItDoesNotBelongIsAnInvalidRequest(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 1)
	conn, id := b.connect(), b.cluster.Topic("orders").ID
	listed := ask[*kmsg.MetadataResponse](t, conn, 11, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: id}}})
	wantCode(t, listed.Topics[0].ErrorCode, kerr.InvalidRequest)
	deleted := ask[*kmsg.DeleteTopicsResponse](t, conn, 6, &kmsg.DeleteTopicsRequest{
		Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: new("orders")}, {Topic: new("orders"), TopicID: id}},
	})
	for i := range 2 {
		wantCode(t, deleted.Topics[i].ErrorCode, kerr.InvalidRequest)
	}
	mustProduce(t, conn, "orders", 0, "still there")
}

func TestAFetchWithANegativeLeaderEpochIsNotFenced(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 1)
	req := fetchRequest("orders", 0)
	req.Topics[0].Partitions[0].CurrentLeaderEpoch = -2
	wantCode(t, ask[*kmsg.FetchResponse](t, b.connect(), 12, req).Topics[0].Partitions[0].ErrorCode, nil)
}

func TestMovingTheLogOfAnUnknownTopicIsNotWorthRetrying(t *testing.T) {
	b := startBroker(t)
	resp := ask[*kmsg.AlterReplicaLogDirsResponse](t, b.connect(), 2, &kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{{
		Dir: b.dir, Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: "nothing", Partitions: []int32{0}}},
	}}})
	wantCode(t, resp.Topics[0].Partitions[0].ErrorCode, kerr.UnknownTopicOrPartition)
}

func TestOffsetDeleteRemovesAGroupThatHasNothing(t *testing.T) {
	g := startGroupBroker(t).groupClient("g", "a").enter()
	wantCode(t, g.leave(5), nil)
	ask[*kmsg.OffsetDeleteResponse](t, g.conn, 0, &kmsg.OffsetDeleteRequest{Group: g.group, Topics: []kmsg.OffsetDeleteRequestTopic{{
		Topic: "a", Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}},
	}}})
	g.awaitState("Dead")
}

func TestATimeOutOfZeroRunsOutButTheTopicIsMade(t *testing.T) {
	b := startBroker(t)
	req := &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topicSpec("orders", 1, 1)}}
	wantCode(t, ask[*kmsg.CreateTopicsResponse](t, b.connect(), 7, req).Topics[0].ErrorCode, kerr.RequestTimedOut)
	eventually(t, "the topic", func() bool { return b.cluster.Topic("orders") != nil })
}
