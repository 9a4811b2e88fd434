package node

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

const transactionsV2On = "millrace.transactions.v2.enable=true"

func (p *txnProducer) writeV2(partition int32, value string) {
	p.t.Helper()
	eventually(p.t, "a record to be taken", func() bool {
		err := kerr.ErrorForCode(p.trySend(12, partition, value))
		if !kerr.IsRetriable(err) {
			must(p.t, err)
		}
		return err == nil
	})
}

func (p *txnProducer) tryEndV2(commit bool) int16 {
	p.t.Helper()
	return p.untilLoaded(func() int16 {
		resp := ask[*kmsg.EndTxnResponse](p.t, p.toCoordinator(), 5, &kmsg.EndTxnRequest{
			TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit,
		})
		if resp.ErrorCode == 0 {
			p.id, p.epoch, p.sequences = resp.ProducerID, resp.ProducerEpoch, map[int32]int32{}
		}
		return resp.ErrorCode
	})
}

func (p *txnProducer) endV2(commit bool) {
	p.t.Helper()
	wantCode(p.t, p.tryEndV2(commit), nil)
}

func TestTransactionsV2FollowEachOtherWithoutARetry(t *testing.T) {
	for _, verification := range []string{"true", "false"} {
		_, p := startTxnCluster(t, 3, transactionsV2On, "transaction.partition.verification.enable="+verification)
		var committed []string
		for i := range 10 {
			value, commit := fmt.Sprint(i), i%2 == 0
			for partition := range int32(3) {
				if i == 0 {
					p.writeV2(partition, value)
				} else {
					wantCode(t, p.trySend(12, partition, value), nil)
				}
			}
			if commit {
				committed = append(committed, value)
			}
			p.endV2(commit)
		}
		wantEqual(t, "epoch", p.epoch, 10)
		for partition := range int32(3) {
			p.wantCommitted(partition, committed...)
		}
	}
}

func TestTheEpochTellsWhatIsLateInTransactionsV2(t *testing.T) {
	b, p := startTxnBroker(t)
	p.writeV2(0, "first")
	late := *p
	p.endV2(false)
	p.sequences[1] = 1
	wantCode(t, p.trySend(12, 1, "not from 0"), kerr.OutOfOrderSequenceNumber)
	p.writeV2(0, "second")

	wantCode(t, late.trySend(12, 0, "late"), kerr.InvalidProducerEpoch)
	wantCode(t, late.tryEndV2(false), kerr.ProducerFenced)
	marked := ask[*kmsg.WriteTxnMarkersResponse](t, b.handlers, 2, &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: p.id, ProducerEpoch: p.epoch, CoordinatorEpoch: math.MaxInt32, TransactionVersion: 2,
		Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: txnTopic, Partitions: []int32{0}}},
	}}})
	wantCode(t, marked.Markers[0].Topics[0].Partitions[0].ErrorCode, kerr.InvalidProducerEpoch)

	p.endV2(true)
	p.wantCommitted(0, "second")
}

func TestANewCoordinatorAnswersARepeatedEndTxnV2(t *testing.T) {
	_, p := startTxnCluster(t, 3, transactionsV2On)
	partition, _ := p.partitionApart()
	p.writeV2(partition, "first")
	unanswered := *p
	p.endV2(true)
	p.coordinator().stop()
	unanswered.endV2(true)
	wantEqual(t, "epoch", unanswered.epoch, p.epoch)
	p.writeV2(partition, "second")
	p.endV2(true)
	p.wantCommitted(partition, "first", "second")
}

func TestAProducerV2GoesOnWhenItsEpochsRunOut(t *testing.T) {
	b, p := startTxnBroker(t, "transaction.state.log.num.partitions=1")
	p.epoch = math.MaxInt16 - 1
	key, err := coordrecord.TxnKey{TransactionalID: p.name}.Encode()
	must(t, err)
	value, err := coordrecord.Txn{ProducerID: p.id, ProducerEpoch: p.epoch, TimeoutMs: p.timeoutMs, UpdateTimeMs: testTimestamp}.Encode()
	must(t, err)
	var state batch.Builder
	state.Add(testTimestamp, key, value)
	log, err := b.engine.Log(kafka.Partition{Topic: metadata.TransactionsTopic})
	must(t, err)
	_, err = log.Append(state.Build(), engine.AppendOptions{})
	must(t, err)
	b.restartWith()
	p.coordinator()

	p.writeV2(0, "old id")
	unanswered := *p
	p.endV2(true)
	if p.id == unanswered.id || p.epoch != 0 {
		t.Fatalf("producer %d became %d at epoch %d", unanswered.id, p.id, p.epoch)
	}
	b.restartWith()
	unanswered.endV2(true)
	wantEqual(t, "the id in a repeated answer", unanswered.id, p.id)
	p.writeV2(0, "new id")
	p.endV2(true)
	p.wantCommitted(0, "old id", "new id")
}

func TestOffsetsJoinATransactionV2(t *testing.T) {
	b, p := startTxnBroker(t)
	conn := b.connect()
	commit := func(topic kafka.TopicID, offset int64) int16 {
		resp := ask[*kmsg.TxnOffsetCommitResponse](t, conn, 6, &kmsg.TxnOffsetCommitRequest{
			TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Group: "g", Generation: -1,
			Topics: []kmsg.TxnOffsetCommitRequestTopic{{TopicID: topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}},
		})
		wantEqual(t, "topic id", resp.Topics[0].TopicID, topic)
		return resp.Topics[0].Partitions[0].ErrorCode
	}
	id := b.cluster.Topic(txnTopic).ID
	eventually(t, "a group coordinator", func() bool {
		ask[*kmsg.FindCoordinatorResponse](t, conn, 3, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
		return commit(id, 5) == 0
	})
	p.endV2(true)
	wantCode(t, commit(kafka.TopicID{1}, 6), kerr.UnknownTopicID)
	wantCode(t, commit(id, 7), nil)
	p.endV2(false)
	p.awaitState("CompleteAbort")
	fetched := ask[*kmsg.OffsetFetchResponse](t, conn, 7, &kmsg.OffsetFetchRequest{Group: "g", RequireStable: true})
	wantEqual(t, "offset", fetched.Topics[0].Partitions[0].Offset, 5)
}

func TestAMembersCommitToNoGroupIsRefusedAsInKafka4(t *testing.T) {
	b, p := startTxnBroker(t)
	conn := b.connect()
	req := &kmsg.TxnOffsetCommitRequest{
		TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Group: "g", MemberID: "m", Generation: 1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{
			Topic: txnTopic, TopicID: b.cluster.Topic(txnTopic).ID, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{}},
		}},
	}
	commit := func(version int16) int16 {
		return ask[*kmsg.TxnOffsetCommitResponse](t, conn, version, req).Topics[0].Partitions[0].ErrorCode
	}
	eventually(t, "a group coordinator that knows no such group", func() bool {
		ask[*kmsg.FindCoordinatorResponse](t, conn, 3, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
		return commit(6) == kerr.GroupIDNotFound.Code
	})
	wantCode(t, commit(5), kerr.IllegalGeneration)
	wantCode(t, commit(4), kerr.UnknownMemberID)
}

func TestProduceByIDKeepsOutOfALaterTopicOfTheName(t *testing.T) {
	b := startBroker(t)
	b.createTopic("t", 1)
	conn, id := b.connect(), b.cluster.Topic("t").ID
	send := func(ids ...kafka.TopicID) (codes []error) {
		req := produceRequest("", 0, -1, nil)
		req.Topics = nil
		for _, id := range ids {
			req.Topics = append(req.Topics, kmsg.ProduceRequestTopic{TopicID: id, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: plainBatch("v")}}})
		}
		for i, topic := range ask[*kmsg.ProduceResponse](t, conn, 13, req).Topics {
			wantEqual(t, "topic id", topic.TopicID, ids[i])
			codes = append(codes, kerr.ErrorForCode(topic.Partitions[0].ErrorCode))
		}
		return codes
	}
	other := kafka.TopicID{1}
	wantEqual(t, "errors", fmt.Sprint(send(other, kafka.TopicID{}, id)), fmt.Sprint([]error{kerr.UnknownTopicID, kerr.UnknownTopicID, nil}))

	// The metadata and the log are of different topics for a moment, when one has replaced the other.
	b.cluster.Update(&kmsg.UpdateMetadataRequest{
		Version: 8, LiveBrokers: []kmsg.UpdateMetadataRequestLiveBroker{{ID: b.id}},
		TopicStates: []kmsg.UpdateMetadataRequestTopicState{{
			Topic: "t", TopicID: other, PartitionStates: []kmsg.UpdateMetadataRequestTopicPartition{{Leader: b.id}},
		}},
	})
	wantEqual(t, "errors", fmt.Sprint(send(other)), fmt.Sprint([]error{kerr.UnknownTopicID}))
	log, err := b.engine.Log(kafka.Partition{Topic: "t"})
	must(t, err)
	wantEqual(t, "the log's end", log.Bounds().End, 1)
}

func TestProducersOfBothVersionsShareACluster(t *testing.T) {
	const producers, transactions = 4, 10
	brokers, p := startTxnCluster(t, 3, transactionsV2On)
	var running sync.WaitGroup
	for n := range producers {
		versions, wantEpoch := kversion.Stable(), int16(transactions)
		if n == 0 {
			versions, wantEpoch = kversion.V3_9_0(), 0
		}
		client := brokers.client(kgo.TransactionalID(fmt.Sprint("p", n)), kgo.MaxVersions(versions), kgo.RecordPartitioner(kgo.ManualPartitioner()))
		running.Go(func() {
			for i := range transactions {
				err := client.BeginTransaction()
				for partition := range int32(3) {
					record := &kgo.Record{Topic: txnTopic, Partition: partition, Value: fmt.Append(nil, i%2 == 0)}
					err = errors.Join(err, client.ProduceSync(t.Context(), record).FirstErr())
				}
				if err = errors.Join(err, client.EndTransaction(t.Context(), i%2 == 0)); err != nil {
					t.Error(err)
					return
				}
			}
			if _, epoch, err := client.ProducerID(t.Context()); err != nil || epoch != wantEpoch {
				t.Errorf("producer %d is at epoch %d, want %d: %v", n, epoch, wantEpoch, err)
			}
		})
	}
	running.Wait()
	for partition := range int32(3) {
		p.wantCommitted(partition, slices.Repeat([]string{"true"}, producers*transactions/2)...)
	}
}
