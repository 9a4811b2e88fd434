package node

import (
	"net"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// greet opens a connection now, as clients do, rather than with the first request of a test.
func (b *testBroker) greet() *wire.Client {
	b.t.Helper()
	conn := b.connect()
	ask[*kmsg.ApiVersionsResponse](b.t, conn, 0, kmsg.NewPtrApiVersionsRequest())
	return conn
}

// on returns the producer, with its requests to the coordinator going over conn.
func (p *txnProducer) on(conn kmsg.Requestor) *txnProducer {
	p.conn = conn
	return p
}

// moveLeader hands a partition to another broker, and returns once that leads it.
func (c testCluster) moveLeader(id kafka.Partition, to *testBroker) {
	tb := to.t
	tb.Helper()
	replicas := []int32{to.id}
	for _, b := range c {
		if b != to {
			replicas = append(replicas, b.id)
		}
	}
	reassign := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	reassign.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{
		Topic:      id.Topic,
		Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: id.Index, Replicas: replicas}},
	}}
	ask[*kmsg.AlterPartitionAssignmentsResponse](tb, c.controller().handlers, 0, reassign)
	elect := kmsg.NewPtrElectLeadersRequest()
	elect.Topics = []kmsg.ElectLeadersRequestTopic{{Topic: id.Topic, Partitions: []int32{id.Index}}}
	for _, b := range c {
		eventually(tb, "the leader to move", func() bool {
			ask[*kmsg.ElectLeadersResponse](tb, c.controller().handlers, 2, elect)
			return b.cluster.Partition(id).Leader == to.id
		})
	}
}

func (c testCluster) otherThan(b *testBroker) *testBroker {
	if c[0] == b {
		return c[1]
	}
	return c[0]
}

func TestALateEndTxnCannotEndTheNextTransaction(t *testing.T) {
	b, p := startTxnBroker(t)
	givenUp, current := b.greet(), b.greet()
	p.on(givenUp).write(0, "committed")
	wantCode(t, p.on(current).tryEnd(4, true), kerr.ConcurrentTransactions)
	p.commit()
	p.write(0, "aborted")
	wantCode(t, p.on(givenUp).tryEnd(4, true), kerr.ConcurrentTransactions)
	wantCode(t, p.tryEnd(4, true), kerr.ConcurrentTransactions)
	p.on(current).abort()
	p.wantCommitted(0, "committed")
}

func TestALateEndTxnIsRefusedByACoordinatorThatHasReturned(t *testing.T) {
	brokers, p := startTxnCluster(t, 3)
	state, first := kafka.Partition{Topic: metadata.TransactionsTopic}, p.coordinator()
	givenUp, current := first.greet(), first.greet()
	p.on(givenUp).write(0, "committed")
	brokers.moveLeader(state, brokers.otherThan(first))
	p.on(nil).commit()
	p.write(0, "aborted")
	brokers.moveLeader(state, first)
	p.on(givenUp)
	wantCode(t, p.untilLoaded(func() int16 { return p.tryEnd(4, true) }), kerr.ConcurrentTransactions)
	p.on(current)
	eventually(t, "the abort", func() bool { return p.tryEnd(4, false) == 0 })
	p.wantCommitted(0, "committed")
}

// KafkaJS does not repeat an EndTxn.
func TestAnEndTxnThatCannotBeLateIsAnsweredAtOnce(t *testing.T) {
	b, p := startTxnBroker(t)
	p.on(b.greet()).write(0, "before a reload")
	index := b.transactions.PartitionOf(p.name)
	partition, err := b.replicas.Partition(kafka.Partition{Topic: metadata.TransactionsTopic, Index: index})
	must(t, err)
	b.transactions.Elected(partition, 0)
	p.commit()

	p.write(0, "before a restart")
	b.stop()
	b.start()
	p.on(b.greet()).commit()
	p.wantCommitted(0, "before a reload", "before a restart")
}

func TestLateRequestsNeitherOpenATransactionNorFenceTheProducer(t *testing.T) {
	b, p := startTxnBroker(t)
	givenUp, current := b.greet(), b.greet()
	p.on(current).start()
	late := *p
	wantEqual(t, "AddPartitionsToTxn", late.on(givenUp).tryAdd(3, txnTopic, 0), []int16{kerr.CoordinatorLoadInProgress.Code})
	wantCode(t, late.addOffsets(3, "late"), kerr.CoordinatorLoadInProgress)
	late.id, late.epoch = -1, -1
	wantCode(t, late.init(4), kerr.CoordinatorLoadInProgress)
	wantEqual(t, "state", p.describe().State, "Empty")
	p.write(0, "kept")
	p.commit()
	p.wantCommitted(0, "kept")

	// A successor whose connection is older, but alive, gets its turn on a new one.
	wantHungUp(t, givenUp)
	late.start()
	late.write(1, "taken over")
	wantCode(t, p.tryEnd(4, true), kerr.ProducerFenced)
	late.commit()
}

// wantHungUp leaves conn to dial again with its next request.
func wantHungUp(t *testing.T, conn *wire.Client) {
	t.Helper()
	if _, err := conn.Request(t.Context(), kmsg.NewPtrApiVersionsRequest()); err == nil {
		t.Fatal("the connection is still open")
	}
}

// sendUntilClosed repeats a request at a trickle. The broker must refuse each copy, and then close the connection.
func sendUntilClosed(t *testing.T, conn *wire.Client, req kmsg.Request, refused func(kmsg.Response) bool) {
	t.Helper()
	for range 6 {
		resp, err := conn.Request(t.Context(), req)
		if err != nil {
			return
		}
		if !refused(resp) {
			t.Fatalf("a request on a connection that was given up got %+v", resp)
		}
		time.Sleep(80 * time.Millisecond)
	}
	t.Fatal("the connection stays open, so a live client would be locked out")
}

func TestASupersededConnectionIsClosedAndNeverTrustedAgain(t *testing.T) {
	b, p := startTxnBroker(t)
	older, newer := b.greet(), b.greet()
	p.on(newer).write(0, "aborted")
	commit := &kmsg.EndTxnRequest{Version: 4, TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: true}
	sendUntilClosed(t, older, commit, func(resp kmsg.Response) bool {
		return resp.(*kmsg.EndTxnResponse).ErrorCode == kerr.ConcurrentTransactions.Code
	})

	// A client that is alive dials again.
	p.on(older)
	eventually(t, "the abort", func() bool { return p.tryEnd(4, false) == 0 })
	p.write(0, "committed")
	p.commit()
	p.wantCommitted(0, "committed")
}

func TestAProducerOnASupersededConnectionIsMadeToDialAgain(t *testing.T) {
	b, p := startTxnBroker(t)
	older, newer := b.greet(), b.greet()
	p.add(0, 1)
	code := func(resp kmsg.Response) int16 { return resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode }
	wantCode(t, code(ask[*kmsg.ProduceResponse](t, newer, 7, p.request(1, 0, "first"))), nil)
	second := p.request(0, 0, "second")
	second.Version = 7
	sendUntilClosed(t, older, second, func(resp kmsg.Response) bool { return code(resp) == kerr.NotEnoughReplicas.Code })
	wantCode(t, code(ask[*kmsg.ProduceResponse](t, older, 7, second)), nil)
	p.commit()
	p.wantCommitted(0, "second")
}

// A transaction's start is by the clock of the coordinator that began it. If that is behind, a connection
// which is older than the transaction looks just like this one.
func TestASlowClockDoesNotMakeALateEndTxnLookYoung(t *testing.T) {
	brokers, p := startTxnCluster(t, 3)
	state, first := kafka.Partition{Topic: metadata.TransactionsTopic}, p.coordinator()
	brokers.moveLeader(state, brokers.otherThan(first))
	p.on(nil).write(0, "aborted")
	time.Sleep(2 * time.Millisecond)
	givenUp := first.greet()
	brokers.moveLeader(state, first)
	p.on(givenUp)
	wantCode(t, p.untilLoaded(func() int16 { return p.tryEnd(4, true) }), kerr.ConcurrentTransactions)
}

// mark sends a marker for partition 0 as the producer's coordinator would.
func (p *txnProducer) mark(conn kmsg.Requestor, commit bool) int16 {
	p.t.Helper()
	req := &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: p.id, ProducerEpoch: p.epoch, Committed: commit,
		Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: txnTopic, Partitions: []int32{0}}},
	}}}
	return ask[*kmsg.WriteTxnMarkersResponse](p.t, conn, 1, req).Markers[0].Topics[0].Partitions[0].ErrorCode
}

func TestALateMarkerCannotEndTheNextTransaction(t *testing.T) {
	b, p := startTxnBroker(t)
	givenUp, current := b.greet(), b.greet()
	p.write(0, "committed")
	wantCode(t, p.mark(current, true), nil)
	p.write(0, "aborted")
	wantCode(t, p.mark(givenUp, true), kerr.NotEnoughReplicas)
	wantCode(t, p.mark(current, false), nil)
	p.wantCommitted(0, "committed")
}

func TestALateMarkerIsRefusedByALeaderThatHasReturned(t *testing.T) {
	brokers, p := startTxnCluster(t, 3)
	partition, first := kafka.Partition{Topic: txnTopic}, p.leader(0)
	second, givenUp := brokers.otherThan(first), first.greet()
	p.write(0, "committed")
	brokers.moveLeader(partition, second)
	wantCode(t, p.mark(second.greet(), true), nil)
	p.write(0, "aborted")
	waiting := first.greet()
	brokers.moveLeader(partition, first)
	wantCode(t, p.mark(givenUp, true), kerr.NotEnoughReplicas)
	// A live connection is in the same doubt, which its repeat clears.
	wantCode(t, p.mark(waiting, false), kerr.NotEnoughReplicas)
	wantCode(t, p.mark(waiting, false), nil)
	p.wantCommitted(0, "committed")
}

func TestAnOperatorsMarkerDoesNotShutTheCoordinatorOut(t *testing.T) {
	b, p := startTxnBroker(t)
	coordinator, operator := b.greet(), b.greet()
	p.write(0, "hanging")
	wantCode(t, p.mark(operator, false), nil)
	p.write(0, "committed")
	for range 3 {
		wantCode(t, p.mark(coordinator, true), kerr.NotEnoughReplicas)
	}
	wantHungUp(t, coordinator)
	wantCode(t, p.mark(coordinator, true), nil)
	p.wantCommitted(0, "committed")
}

func TestALateProduceCannotJoinTheNextTransaction(t *testing.T) {
	b, p := startTxnBroker(t)
	givenUp, current := b.greet(), b.greet()
	send := func(conn *wire.Client, partition int32, value string) int16 {
		return ask[*kmsg.ProduceResponse](t, conn, 7, p.request(partition, 0, value)).Topics[0].Partitions[0].ErrorCode
	}
	p.add(0)
	p.abort()
	p.add(0, 1)
	wantCode(t, send(current, 1, "committed"), nil)
	wantCode(t, send(givenUp, 0, "aborted"), kerr.NotEnoughReplicas)
	wantCode(t, send(current, 0, "committed"), nil)
	p.commit()
	p.wantCommitted(0, "committed")
}

// The sender has not shown a younger connection to this broker, but the end of the old one follows its requests.
func TestWritesOnAClosedConnectionCannotJoinTheNextTransaction(t *testing.T) {
	b, p := startTxnBroker(t)
	testCluster{b}.groupCoordinator("group")
	b.createTopic("gate", 1)
	p.add(0)
	p.abort()
	holdUp := fetchRequest("gate", 0)
	holdUp.MaxWaitMillis = int32(testPatience.Milliseconds())
	commit := &kmsg.TxnOffsetCommitRequest{
		Version: 3, TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Group: "group", Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: txnTopic, Partitions: make([]kmsg.TxnOffsetCommitRequestTopicPartition, 1)}},
	}
	givenUp := b.dial(t)
	givenUp.send(framed(holdUp, p.request(0, 0, "aborted"), commit))
	must(t, givenUp.Conn.(*net.TCPConn).CloseWrite())

	p.add(0)
	wantCode(t, p.addOffsets(3, "group"), nil)
	mustProduce(t, b.connect(), "gate", 0, "open")
	produced, committed := kmsg.ProduceResponse{Version: 11}, kmsg.TxnOffsetCommitResponse{Version: 3}
	givenUp.receive(0, holdUp.ResponseKind())
	givenUp.receive(1, &produced)
	givenUp.receive(2, &committed)
	wantCode(t, produced.Topics[0].Partitions[0].ErrorCode, kerr.NotEnoughReplicas)
	wantCode(t, committed.Topics[0].Partitions[0].ErrorCode, kerr.CoordinatorNotAvailable)
	p.commit()
	p.wantCommitted(0)
	b.groupClient("group").wantOffsets(true)
}
