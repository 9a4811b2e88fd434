package node

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/metadata"
)

func TestTransactionsAtEveryVersion(t *testing.T) {
	_, p := startTxnBroker(t)
	var want []string
	for version := range int16(6) {
		fenced := *p
		wantCode(t, p.init(version), nil)
		wantEqual(t, "epoch", p.epoch, fenced.epoch+1)
		for _, commit := range []bool{false, true} {
			wantEqual(t, "added", p.tryAdd(min(version, 3), txnTopic, 0, 1), []int16{0, 0})
			wantCode(t, p.trySend(6+version, 0, fmt.Sprint(version, commit)), nil)
			wantCode(t, p.tryEnd(min(version, 4), commit), nil)
			p.awaitState(map[bool]string{false: "CompleteAbort", true: "CompleteCommit"}[commit])
		}
		want = append(want, fmt.Sprint(version, true))

		refusal := kerr.ProducerFenced
		if version < 2 {
			refusal = kerr.InvalidProducerEpoch
		}
		wantCode(t, fenced.tryAdd(min(version, 3), txnTopic, 0)[0], refusal)
		wantCode(t, fenced.addOffsets(min(version, 4), "group"), refusal)
		wantCode(t, fenced.tryEnd(min(version, 4), true), refusal)
		wantCode(t, fenced.trySend(6+version, 1, "fenced"), kerr.InvalidProducerEpoch)
	}
	p.epoch = 0
	wantCode(t, p.init(3), kerr.InvalidProducerEpoch)
	wantCode(t, p.init(4), kerr.ProducerFenced)
	p.wantCommitted(0, want...)
}

func TestTransactionRefusals(t *testing.T) {
	b, p := startTxnBroker(t, "transaction.max.timeout.ms=60000")
	for _, c := range []struct {
		name      string
		timeoutMs int32
		want      error
	}{
		{"", 1000, kerr.InvalidRequest},
		{"writer", 0, kerr.InvalidTransactionTimeout},
		{"writer", 60_001, kerr.InvalidTransactionTimeout},
	} {
		req := &kmsg.InitProducerIDRequest{TransactionalID: &c.name, TransactionTimeoutMillis: c.timeoutMs, ProducerID: -1, ProducerEpoch: -1}
		resp := ask[*kmsg.InitProducerIDResponse](t, b.connect(), 5, req)
		wantCode(t, resp.ErrorCode, c.want)
		wantEqual(t, "producer id", resp.ProducerID, -1)
	}
	wantEqual(t, "a missing partition", p.tryAdd(3, txnTopic, 0, 9), []int16{kerr.OperationNotAttempted.Code, kerr.UnknownTopicOrPartition.Code})
	wantCode(t, p.tryAdd(3, metadata.TransactionsTopic, 0)[0], kerr.TopicAuthorizationFailed)
	wantCode(t, p.tryEnd(4, true), kerr.InvalidTxnState)
	p.id++
	wantCode(t, p.tryAdd(3, txnTopic, 0)[0], kerr.InvalidProducerIDMapping)
	wantCode(t, p.trySend(11, 0, "stranger"), kerr.InvalidProducerIDMapping)
	wantEqual(t, "state", p.describe().State, "Empty")
}

func TestBrokersAddAndVerifyManyTransactionsAtOnce(t *testing.T) {
	b, first := startTxnBroker(t)
	second := startTxnProducer(testCluster{b}, "second")
	first.add(0)
	entry := func(p *txnProducer, verifyOnly bool) kmsg.AddPartitionsToTxnRequestTransaction {
		return kmsg.AddPartitionsToTxnRequestTransaction{
			TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, VerifyOnly: verifyOnly,
			Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: txnTopic, Partitions: []int32{0, 1}}},
		}
	}
	for version := int16(4); version <= 5; version++ {
		req := &kmsg.AddPartitionsToTxnRequest{Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{entry(first, true), entry(second, false)}}
		got := map[string][]int16{}
		for _, result := range ask[*kmsg.AddPartitionsToTxnResponse](t, b.connect(), version, req).Transactions {
			for _, partition := range result.Topics[0].Partitions {
				got[result.TransactionalID] = append(got[result.TransactionalID], partition.ErrorCode)
			}
		}
		wantEqual(t, "codes", got, map[string][]int16{"writer": {0, kerr.TransactionAbortable.Code}, "second": {0, 0}})
	}
	wantEqual(t, "only verified", first.describe().Topics[0].Partitions, []int32{0})
	wantEqual(t, "added", second.describe().Topics[0].Partitions, []int32{0, 1})
}

func TestATransactionThatTimesOutIsAbortedAndItsProducerFenced(t *testing.T) {
	b, p := startTxnBroker(t, "transaction.abort.timed.out.transaction.cleanup.interval.ms=3600000")
	p.timeoutMs = 1
	p.start()
	p.write(0, "overdue")
	eventually(t, "the abort", func() bool {
		must(t, b.scheduler.RunNow("transaction-abort"))
		return p.describe().State == "CompleteAbort"
	})
	wantCode(t, p.tryEnd(4, true), kerr.ProducerFenced)
	wantCode(t, p.trySend(11, 0, "late"), kerr.InvalidProducerEpoch)
	p.wantCommitted(0)
}

func TestAnUnusedTransactionalIDExpiresForGood(t *testing.T) {
	b, idle := startTxnBroker(t, "transactional.id.expiration.ms=1")
	busy := startTxnProducer(testCluster{b}, "busy")
	busy.write(0, "kept")
	eventually(t, "the expiry", func() bool {
		must(t, b.scheduler.RunNow("transactional-id-expiration"))
		return idle.describe().ErrorCode == kerr.TransactionalIDNotFound.Code
	})
	b.crash()
	b.start()
	wantCode(t, idle.tryAdd(3, txnTopic, 0)[0], kerr.InvalidProducerIDMapping)
	busy.commit()
	busy.wantCommitted(0, "kept")
}

func TestATransactionOutlivesOneOfItsTopics(t *testing.T) {
	b, p := startTxnBroker(t)
	b.createTopic("doomed", 1)
	p.write(0, "kept")
	wantCode(t, p.tryAdd(3, "doomed", 0)[0], nil)
	req := &kmsg.DeleteTopicsRequest{TopicNames: []string{"doomed"}, TimeoutMillis: int32(testPatience.Milliseconds())}
	wantCode(t, ask[*kmsg.DeleteTopicsResponse](t, b.connect(), 5, req).Topics[0].ErrorCode, nil)
	p.commit()
	p.awaitState("CompleteCommit")
	p.wantCommitted(0, "kept")
}

func TestListTransactions(t *testing.T) {
	b, open := startTxnBroker(t)
	open.add(1)
	idle := startTxnProducer(testCluster{b}, "idle")
	list := func(req kmsg.ListTransactionsRequest) (lines []string) {
		var resp *kmsg.ListTransactionsResponse
		eventually(t, "every partition to be loaded", func() bool {
			resp = ask[*kmsg.ListTransactionsResponse](t, b.handlers, req.Version, &req)
			return resp.ErrorCode == 0
		})
		for _, state := range resp.TransactionStates {
			lines = append(lines, state.TransactionalID+" "+state.TransactionState)
		}
		return append(lines, resp.UnknownStateFilters...)
	}
	wantEqual(t, "all", list(kmsg.ListTransactionsRequest{}), []string{"idle Empty", "writer Ongoing"})
	wantEqual(t, "by state", list(kmsg.ListTransactionsRequest{StateFilters: []string{"Ongoing", "Odd", "Dead"}}), []string{"writer Ongoing", "Odd"})
	wantEqual(t, "by an unknown state", list(kmsg.ListTransactionsRequest{StateFilters: []string{"Odd"}}), []string{"Odd"})
	wantEqual(t, "by producer", list(kmsg.ListTransactionsRequest{ProducerIDFilters: []int64{99, idle.id}}), []string{"idle Empty"})
	wantEqual(t, "by age", list(kmsg.ListTransactionsRequest{Version: 1, StateFilters: []string{"Ongoing"}, DurationFilterMillis: 3_600_000}), nil)
}

func TestAHangingTransactionCanBeFoundAndAborted(t *testing.T) {
	b, p := startTxnBroker(t, "transaction.partition.verification.enable=false")
	p.write(0, "committed")
	p.commit()
	p.awaitState("CompleteCommit")
	wantCode(t, p.trySend(11, 0, "hanging"), nil)

	found := producersOf(b)[0]
	wantEqual(t, "producer, and where its transaction began", []int64{found.ProducerID, found.CurrentTxnStartOffset}, []int64{p.id, 2})
	wantEqual(t, "partitions that the coordinator knows of", p.describe().Topics, nil)
	abort := func(version int16, producerID int64, coordinatorEpoch, partition int32) int16 {
		req := &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
			ProducerID: producerID, ProducerEpoch: p.epoch, CoordinatorEpoch: coordinatorEpoch,
			Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: txnTopic, Partitions: []int32{partition}}},
		}}}
		return ask[*kmsg.WriteTxnMarkersResponse](t, b.connect(), version, req).Markers[0].Topics[0].Partitions[0].ErrorCode
	}
	wantCode(t, abort(1, -1, found.CoordinatorEpoch, 0), kerr.InvalidRequest)
	wantCode(t, abort(1, p.id, found.CoordinatorEpoch, 9), kerr.UnknownTopicOrPartition)
	wantCode(t, abort(1, p.id, found.CoordinatorEpoch-1, 0), kerr.TransactionCoordinatorFenced)
	wantCode(t, abort(0, p.id, found.CoordinatorEpoch, 0), nil)
	p.wantCommitted(0, "committed")
}

func TestALateWriteCannotOpenATransaction(t *testing.T) {
	_, p := startTxnCluster(t, 1)
	for partition := range int32(3) { // one is led by the coordinator, two are not
		p.write(partition, "aborted")
	}
	p.abort()
	p.awaitState("CompleteAbort")
	for partition := range int32(3) {
		wantCode(t, p.trySend(10, partition, "late"), kerr.InvalidTxnState)
		wantCode(t, p.trySend(11, partition, "late"), kerr.TransactionAbortable)
		p.wantCommitted(partition)
	}
}

func TestALateOffsetCommitCannotOpenATransaction(t *testing.T) {
	b, p := startTxnBroker(t)
	commitOffset := func(version int16, offset int64) (code int16) {
		req := kmsg.NewPtrTxnOffsetCommitRequest()
		req.TransactionalID, req.Group, req.ProducerID, req.ProducerEpoch = p.name, "group", p.id, p.epoch
		req.Topics = []kmsg.TxnOffsetCommitRequestTopic{{Topic: txnTopic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}}
		eventually(t, "a group coordinator", func() bool {
			ask[*kmsg.FindCoordinatorResponse](t, b.handlers, 3, &kmsg.FindCoordinatorRequest{CoordinatorKey: "group"})
			code = ask[*kmsg.TxnOffsetCommitResponse](t, b.handlers, version, req).Topics[0].Partitions[0].ErrorCode
			return !kerr.IsRetriable(kerr.ErrorForCode(code))
		})
		return code
	}
	wantCode(t, commitOffset(4, 1), kerr.TransactionAbortable)
	wantCode(t, p.addOffsets(4, "group"), nil)
	wantCode(t, commitOffset(4, 2), nil)
	p.commit()
	p.awaitState("CompleteCommit")
	wantCode(t, commitOffset(3, 3), kerr.InvalidTxnState)

	req := &kmsg.OffsetFetchRequest{Group: "group", RequireStable: true, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: txnTopic, Partitions: []int32{0}}}}
	stored := ask[*kmsg.OffsetFetchResponse](t, b.handlers, 7, req).Topics[0].Partitions[0]
	wantCode(t, stored.ErrorCode, nil)
	wantEqual(t, "offset", stored.Offset, 2)
}

func TestAWriteThatCannotBeVerifiedIsRetriedInOrder(t *testing.T) {
	_, p := startTxnCluster(t, 1, "transaction.state.log.replication.factor=1")
	coordinator := p.coordinator()
	partition, leader := p.partitionApart()
	p.add(partition)
	coordinator.crash()
	wantCode(t, p.trySend(3, partition, "first"), kerr.NotEnoughReplicas)
	coordinator.start()
	conn := leader.connect()
	var code int16
	eventually(t, "the coordinator's return", func() bool {
		code = ask[*kmsg.ProduceResponse](t, conn, 3, p.request(partition, 1, "second")).Topics[0].Partitions[0].ErrorCode
		return code != kerr.NotEnoughReplicas.Code
	})
	wantCode(t, code, kerr.OutOfOrderSequenceNumber)
	p.write(partition, "first")
	p.write(partition, "second")
	p.commit()
	p.wantCommitted(partition, "first", "second")
}

func TestVerificationKeepsPipelinedWritesInOrder(t *testing.T) {
	_, p := startTxnCluster(t, 1)
	partition, leader := p.partitionApart()
	p.add(partition)
	requests := []kmsg.Request{
		produceRequest(txnTopic, partition, -1, plainBatch("0")), p.request(partition, 0, "1"), p.request(partition, 1, "2"),
		produceRequest(txnTopic, partition, -1, plainBatch("3")), p.request(partition, 2, "4"),
	}
	conn := leader.dial(t)
	conn.send(framed(requests...))
	for i := range requests {
		resp := kmsg.ProduceResponse{Version: 11}
		conn.receive(int32(i), &resp)
		wantEqual(t, "offset", resp.Topics[0].Partitions[0].BaseOffset, int64(i))
	}
	p.commit()
	p.wantCommitted(partition, "0", "1", "2", "3", "4")
}

// BenchmarkTransaction is a whole transaction of one record on a lone broker.
func BenchmarkTransaction(b *testing.B) {
	broker, p := startTxnBroker(b)
	conn := broker.connect()
	b.ReportAllocs()
	for sequence := int32(0); b.Loop(); sequence++ {
		p.add(0)
		wantCode(b, ask[*kmsg.ProduceResponse](b, conn, 11, p.request(0, sequence, "value")).Topics[0].Partitions[0].ErrorCode, nil)
		p.commit()
	}
}
