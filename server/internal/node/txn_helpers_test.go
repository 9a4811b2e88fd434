package node

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// txnTopic is the topic that a txnProducer writes to.
const txnTopic = "ledger"

// txnProducer is a transactional producer that a test drives one request at a time.
type txnProducer struct {
	t         testing.TB
	brokers   testCluster
	name      string
	id        int64
	epoch     int16
	timeoutMs int32
	sequences map[int32]int32
	conn      kmsg.Requestor // to the coordinator; nil finds it, and asks in process
}

// newTxnProducer returns a producer that has no id yet, once it has a coordinator.
func newTxnProducer(brokers testCluster, name string) *txnProducer {
	p := &txnProducer{t: brokers[0].t, brokers: brokers, name: name, id: -1, epoch: -1, timeoutMs: 60_000}
	find := &kmsg.FindCoordinatorRequest{CoordinatorKey: name, CoordinatorType: 1}
	eventually(p.t, "the state topic", func() bool {
		return ask[*kmsg.FindCoordinatorResponse](p.t, brokers.running()[0].handlers, 3, find).ErrorCode == 0
	})
	for _, b := range brokers.running() {
		eventually(p.t, "the state topic to be known", func() bool { return b.cluster.Topic(metadata.TransactionsTopic) != nil })
	}
	return p
}

func startTxnProducer(brokers testCluster, name string) *txnProducer {
	p := newTxnProducer(brokers, name)
	p.start()
	return p
}

func (p *txnProducer) start() {
	p.t.Helper()
	p.id, p.epoch = -1, -1
	eventually(p.t, "a producer epoch", func() bool { return p.init(5) == 0 })
}

// coordinator waits for a broker that has loaded the producer's state.
func (p *txnProducer) coordinator() (found *testBroker) {
	p.t.Helper()
	eventually(p.t, "a transaction coordinator", func() bool {
		return slices.ContainsFunc(p.brokers.running(), func(b *testBroker) bool {
			_, err := b.transactions.Describe(p.name)
			found = b
			return !kerr.IsRetriable(err)
		})
	})
	return found
}

func (p *txnProducer) toCoordinator() kmsg.Requestor {
	if p.conn != nil {
		return p.conn
	}
	return p.coordinator().handlers
}

// leader waits for a broker that leads a partition of txnTopic.
func (p *txnProducer) leader(partition int32) (found *testBroker) {
	p.t.Helper()
	eventually(p.t, "a leader", func() bool {
		return slices.ContainsFunc(p.brokers.running(), func(b *testBroker) bool {
			found = b
			state := b.cluster.Partition(kafka.Partition{Topic: txnTopic, Index: partition})
			return state != nil && state.Leader == b.id
		})
	})
	return found
}

// partitionApart returns a partition of txnTopic whose leader is not the coordinator, and that leader.
func (p *txnProducer) partitionApart() (int32, *testBroker) {
	for partition := int32(0); ; partition++ {
		if leader := p.leader(partition); leader != p.coordinator() {
			return partition, leader
		}
	}
}

func (p *txnProducer) init(version int16) int16 {
	p.t.Helper()
	resp := ask[*kmsg.InitProducerIDResponse](p.t, p.toCoordinator(), version, &kmsg.InitProducerIDRequest{
		TransactionalID: &p.name, TransactionTimeoutMillis: p.timeoutMs, ProducerID: p.id, ProducerEpoch: p.epoch,
	})
	if resp.ErrorCode == 0 {
		p.id, p.epoch, p.sequences = resp.ProducerID, resp.ProducerEpoch, map[int32]int32{}
	}
	return resp.ErrorCode
}

func (p *txnProducer) tryAdd(version int16, topic string, partitions ...int32) (codes []int16) {
	p.t.Helper()
	resp := ask[*kmsg.AddPartitionsToTxnResponse](p.t, p.toCoordinator(), version, &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: topic, Partitions: partitions}},
	})
	for _, result := range resp.Topics[0].Partitions {
		codes = append(codes, result.ErrorCode)
	}
	return codes
}

func (p *txnProducer) add(partitions ...int32) {
	p.t.Helper()
	eventually(p.t, "partitions to be added", func() bool { return p.tryAdd(3, txnTopic, partitions...)[0] == 0 })
}

func (p *txnProducer) addOffsets(version int16, group string) int16 {
	p.t.Helper()
	return ask[*kmsg.AddOffsetsToTxnResponse](p.t, p.toCoordinator(), version, &kmsg.AddOffsetsToTxnRequest{
		TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group,
	}).ErrorCode
}

func (p *txnProducer) tryEnd(version int16, commit bool) int16 {
	p.t.Helper()
	return ask[*kmsg.EndTxnResponse](p.t, p.toCoordinator(), version, &kmsg.EndTxnRequest{
		TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit,
	}).ErrorCode
}

// untilLoaded repeats a request that a reload has cut short. Any change of the leader epoch brings one, as when a follower is lost.
func (p *txnProducer) untilLoaded(request func() int16) (code int16) {
	p.t.Helper()
	eventually(p.t, "an answer from a loaded coordinator", func() bool {
		code = request()
		return code != kerr.NotCoordinator.Code && code != kerr.CoordinatorLoadInProgress.Code
	})
	return code
}

func (p *txnProducer) end(commit bool) {
	p.t.Helper()
	must(p.t, kerr.ErrorForCode(p.untilLoaded(func() int16 { return p.tryEnd(4, commit) })))
}

func (p *txnProducer) commit() { p.t.Helper(); p.end(true) }
func (p *txnProducer) abort()  { p.t.Helper(); p.end(false) }

// request returns a Produce of one record, with the given sequence number.
func (p *txnProducer) request(partition, sequence int32, value string) *kmsg.ProduceRequest {
	builder := batch.Builder{Transactional: true, Producer: &batch.Producer{ID: p.id, Epoch: p.epoch, BaseSequence: sequence}}
	req := produceRequest(txnTopic, partition, -1, batchOf(builder, value))
	req.TransactionID = &p.name
	return req
}

func (p *txnProducer) trySend(version int16, partition int32, value string) int16 {
	p.t.Helper()
	conn := p.leader(partition).connect()
	defer conn.Close()
	result := ask[*kmsg.ProduceResponse](p.t, conn, version, p.request(partition, p.sequences[partition], value)).Topics[0].Partitions[0]
	if result.ErrorCode == 0 {
		p.sequences[partition]++
	} else {
		wantEqual(p.t, "offset of a refused batch", result.BaseOffset, -1)
	}
	return result.ErrorCode
}

// write adds a partition to the transaction, and a record to the partition.
func (p *txnProducer) write(partition int32, value string) {
	p.t.Helper()
	p.add(partition)
	eventually(p.t, "a record to be taken", func() bool { return p.trySend(11, partition, value) == 0 })
}

func (p *txnProducer) describe() (state kmsg.DescribeTransactionsResponseTransactionState) {
	p.t.Helper()
	req := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{p.name}}
	p.untilLoaded(func() int16 {
		state = ask[*kmsg.DescribeTransactionsResponse](p.t, p.coordinator().handlers, 0, req).TransactionStates[0]
		return state.ErrorCode
	})
	return state
}

func (p *txnProducer) awaitState(state string) {
	p.t.Helper()
	eventually(p.t, "state "+state, func() bool { return p.describe().State == state })
}

// wantCommitted checks all that a read_committed consumer gets from a partition.
// It cannot see the end of one in which a transaction is left open.
func (p *txnProducer) wantCommitted(partition int32, want ...string) {
	p.t.Helper()
	const last = "the end"
	mustProduce(p.t, p.leader(partition).connect(), txnTopic, partition, last)
	client := p.brokers.client(kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{txnTopic: {partition: kgo.NewOffset().AtStart()}}))
	defer client.Close()
	var got []string
	for _, record := range consume(p.t, client, len(want)+1) {
		got = append(got, string(record.Value))
	}
	wantEqual(p.t, "committed records", got, append(want, last))
}

// producersOf describes those of partition 0 of txnTopic.
func producersOf(b *testBroker) []kmsg.DescribeProducersResponseTopicPartitionActiveProducer {
	b.t.Helper()
	req := &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: txnTopic, Partitions: []int32{0}}}}
	result := ask[*kmsg.DescribeProducersResponse](b.t, b.handlers, 0, req).Topics[0].Partitions[0]
	wantCode(b.t, result.ErrorCode, nil)
	return result.ActiveProducers
}

// startTxnBroker returns a lone broker that has txnTopic, and a producer.
func startTxnBroker(tb testing.TB, settings ...string) (*testBroker, *txnProducer) {
	tb.Helper()
	b := startBroker(tb, settings...)
	b.createTopic(txnTopic, 2)
	return b, startTxnProducer(testCluster{b}, "writer")
}

// startTxnCluster returns three brokers, which each lead a partition of txnTopic, and a producer.
func startTxnCluster(tb testing.TB, factor int16, settings ...string) (testCluster, *txnProducer) {
	tb.Helper()
	brokers := startCluster(tb, 3, append([]string{"transaction.state.log.num.partitions=1", "transaction.state.log.min.isr=1"}, settings...)...)
	brokers.createTopic(txnTopic, 3, factor)
	return brokers, startTxnProducer(brokers, "writer")
}
