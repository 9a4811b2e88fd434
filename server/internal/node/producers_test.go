package node

import (
	"context"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
)

// sendAs writes a producer's first batch to partition 0 of txnTopic.
func sendAs(t *testing.T, link *wire.Client, id int64, at time.Time) kmsg.ProduceResponseTopicPartition {
	t.Helper()
	b := batch.Builder{Producer: &batch.Producer{ID: id}}
	b.Add(at.UnixMilli(), nil, []byte("value"))
	return produce(t, link, txnTopic, 0, b.Build())
}

func (b *testBroker) awaitNoProducers() {
	b.t.Helper()
	eventually(b.t, "the producers to expire", func() bool {
		must(b.t, b.scheduler.RunNow(engine.TaskProducerExpiry))
		return len(producersOf(b)) == 0
	})
}

func TestASecondBatchDoesNotOvertakeARefusedFirst(t *testing.T) {
	b := startBroker(t)
	wantOffset(t, b, 0, -1, kerr.UnknownTopicOrPartition)
	b.createTopic(txnTopic, 1)
	wantOffset(t, b, 1, -1, kerr.NotEnoughReplicas)
	wantOffset(t, b, 0, 0, nil)
	wantOffset(t, b, 1, 1, nil)
}

func TestAForgottenProducerGoesOnInOrder(t *testing.T) {
	b := startBroker(t, "producer.id.expiration.ms=1")
	b.createTopic(txnTopic, 1)
	wantOffset(t, b, 0, 0, nil)
	b.awaitNoProducers()
	b.stop()
	b.start()
	wantOffset(t, b, 1, 1, nil)

	b.awaitNoProducers()
	wantCode(t, produce(t, b.connect(), txnTopic, 1, sequencedBatch(2)).ErrorCode, kerr.UnknownTopicOrPartition)
	wantOffset(t, b, 3, -1, kerr.NotEnoughReplicas) // after a refusal, an earlier batch may be on its way
	wantOffset(t, b, 2, 2, nil)
	wantOffset(t, b, 3, 3, nil)
}

func TestANewLeaderWaitsForABatchThatTheOldOneRefused(t *testing.T) {
	c := startCluster(t, 2, "producer.id.expiration.ms=1")
	c.createTopic(txnTopic, 1, 2)
	old := c[c[0].cluster.Partition(kafka.Partition{Topic: txnTopic, Index: 0}).Leader-1]
	next := c[2-old.id]
	wantCode(t, sendAs(t, old.connect(), 1000, time.Now()).ErrorCode, nil) // from a later block of ids
	old.stop()
	eventually(t, "a new leader", func() bool {
		return next.cluster.Partition(kafka.Partition{Topic: txnTopic, Index: 0}).Leader == next.id
	})
	next.awaitNoProducers()
	wantOffset(t, next, 1, -1, kerr.NotEnoughReplicas)
	wantOffset(t, next, 0, 1, nil)
	wantOffset(t, next, 1, 2, nil)
}

func TestAProducerOfOldRecordsIsNotExpired(t *testing.T) {
	b := startBroker(t)
	b.createTopic(txnTopic, 1)
	for _, interrupt := range []func(){func() {}, b.crash, b.stop} {
		result := sendAs(t, b.connect(), 7, time.Now().Add(-48*time.Hour))
		wantCode(t, result.ErrorCode, nil)
		wantEqual(t, "offset", result.BaseOffset, 0)
		interrupt()
		if b.State() != RunningAsBroker {
			b.start()
		}
		must(t, b.scheduler.RunNow(engine.TaskProducerExpiry))
		wantEqual(t, "producers", len(producersOf(b)), 1)
	}
}

func TestAtTheBoundOnProducersOnlyTheFloodIsHeldBack(t *testing.T) {
	const limit = 50
	b := startBroker(t, fmt.Sprint("millrace.max.producers=", limit))
	b.createTopic(txnTopic, 1)
	other := wire.NewClient(wire.ClientOptions{
		Dial:     func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "tcp", b.Addr()) },
		ClientID: "other", Timeout: testPatience,
	})
	defer other.Close()
	wantCode(t, sendAs(t, other, 1000, time.Now()).ErrorCode, nil)
	flood := b.connect()
	for id := range int64(4 * limit) {
		sendAs(t, flood, 2000+id, time.Now())
	}
	wantEqual(t, "offset of a retry", sendAs(t, other, 1000, time.Now()).BaseOffset, 0)
	wantEqual(t, "offset of the flood's retry", sendAs(t, flood, 2000, time.Now()).BaseOffset, 1)
	wantCode(t, sendAs(t, b.connect(), 3000, time.Now()).ErrorCode, kerr.NotEnoughReplicas)
	wantEqual(t, "producers", len(producersOf(b)), limit)
	b.awaitLog("millrace.max.producers")
	must(t, b.client().ProduceSync(t.Context(), &kgo.Record{Topic: txnTopic}).FirstErr())
}

// Too few replicas refuse the first batch before the log sees it, and are back just in time for the second, twice.
func TestASecondBatchDoesNotOvertakeAFirstThatIsRefusedAgain(t *testing.T) {
	c := startCluster(t, 2, "producer.id.expiration.ms=1", "min.insync.replicas=2")
	c.createTopic(txnTopic, 1, 2)
	leader := c[c[0].cluster.Partition(kafka.Partition{Topic: txnTopic, Index: 0}).Leader-1]
	follower := c.otherThan(leader)
	awaitInSync := func(count int) {
		eventually(t, "the in-sync replicas to change", func() bool {
			return len(leader.cluster.Partition(kafka.Partition{Topic: txnTopic, Index: 0}).ISR) == count
		})
	}
	wantCode(t, sendAs(t, leader.connect(), 1000, time.Now()).ErrorCode, nil) // from a later block of ids
	leader.awaitNoProducers()
	for range 2 {
		follower.stop()
		awaitInSync(1)
		wantOffset(t, leader, 0, -1, kerr.NotEnoughReplicas)
		follower.start()
		awaitInSync(2)
		wantOffset(t, leader, 1, -1, kerr.NotEnoughReplicas)
	}
	wantOffset(t, leader, 0, 1, nil)
	wantOffset(t, leader, 1, 2, nil)
}

func TestTransactionsThatAreNeverConfirmedCountAsProducers(t *testing.T) {
	const limit = 20
	b, p := startTxnBroker(t, fmt.Sprint("millrace.max.producers=", limit))
	p.write(0, "before")
	flood, madeUp := b.connectWith("PLAINTEXT", "flood"), *p
	var code int16
	for range 2 * limit {
		madeUp.id++
		code = ask[*kmsg.ProduceResponse](t, flood, 7, madeUp.request(0, 0, "made up")).Topics[0].Partitions[0].ErrorCode
	}
	wantCode(t, code, kerr.NotEnoughReplicas)
	p.write(1, "after")
	p.commit()
	p.wantCommitted(1, "after")
}
