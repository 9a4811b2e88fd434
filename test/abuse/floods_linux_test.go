//go:build integration

package abuse

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

func (r *rig) deleteTopics(topics ...string) {
	r.t.Helper()
	client := r.Client()
	defer client.Close()
	admin := kadm.NewClient(client)
	admin.SetTimeoutMillis(int32(harness.Patience.Milliseconds()))
	deleted, err := admin.DeleteTopics(r.t.Context(), topics...)
	harness.Check(r.t, errors.Join(err, deleted.Error()))
}

// allowing returns a response's error, unless it is one of those expected.
func allowing(code int16, expected ...error) error {
	if err := kerr.ErrorForCode(code); !slices.Contains(expected, err) {
		return err
	}
	return nil
}

func TestAFloodOfProducerIDs(t *testing.T) {
	const topic, requests, perRequest = "flooded", 3000, 250
	r := start(t, nil)
	r.CreateTopic(topic, 4, 1, nil)
	r.flood(4, requests, func(conn *wire.Client, n int) error {
		granted, err := kmsg.NewPtrInitProducerIDRequest().RequestWith(t.Context(), conn)
		if err != nil || granted.ErrorCode != 0 {
			return errors.Join(err, errors.New("no producer id"))
		}
		// Nothing makes a client ask for its ids, and making them up is faster.
		batches := make([][]byte, perRequest)
		for i := range batches {
			batches[i] = batchOf(batch.Builder{Producer: &batch.Producer{ID: granted.ProducerID<<32 | int64(i)}}, nil)
		}
		resp, err := produceRequest(topic, func(int) int { return n % 4 }, batches...).RequestWith(t.Context(), conn)
		if err != nil {
			return err
		}
		return allowing(resp.Topics[0].Partitions[0].ErrorCode, kerr.NotEnoughReplicas)
	})
	r.AwaitLog("millrace.max.producers")
	r.wantHeapBelow(60e6)
	newcomer := r.Client(kgo.ClientID("newcomer"), kgo.RecordDeliveryTimeout(harness.Patience))
	harness.Check(t, newcomer.ProduceSync(t.Context(), &kgo.Record{Topic: topic}).FirstErr())
	newcomer.Close()
	r.wantOrdinaryService()
	r.deleteTopics(topic)
	r.finish()
}

func TestAFloodOfTransactionalIDs(t *testing.T) {
	r := start(t, harness.Settings{
		"transactional.id.expiration.ms": "4000", "transaction.remove.expired.transaction.cleanup.interval.ms": "500",
		"transaction.state.log.num.partitions": "3",
		"millrace.max.transactional.id.bytes":  "4000000", // which even a slow flood fills before any expires
	})
	r.CreateTopic("__transaction_state", 3, 1, nil)
	padding := strings.Repeat("t", 32_000)
	r.flood(32, 2000, func(conn *wire.Client, n int) error {
		req := kmsg.NewPtrInitProducerIDRequest()
		req.TransactionalID, req.TransactionTimeoutMillis = new(fmt.Sprint(padding, n)), 1000
		resp, err := req.RequestWith(t.Context(), conn)
		if err != nil {
			return err
		}
		return allowing(resp.ErrorCode, kerr.CoordinatorNotAvailable, kerr.CoordinatorLoadInProgress, kerr.NotCoordinator)
	})
	r.AwaitLog("millrace.max.transactional.id.bytes")
	r.wantHeapBelow(20e6)
	r.finish()
}

func TestAFloodOfFetchSessions(t *testing.T) {
	const connections = 1000
	r := start(t, nil)
	req := fetchRequest(12, "none", 1500, 0)
	req.SessionEpoch = 0
	var sessions atomic.Int64
	r.flood(connections, connections, func(conn *wire.Client, _ int) error {
		resp, err := req.RequestWith(t.Context(), conn)
		if err != nil {
			return err
		}
		if resp.SessionID != 0 {
			sessions.Add(1)
		}
		return allowing(resp.ErrorCode)
	})
	if granted := sessions.Load(); granted == 0 || granted == connections {
		t.Errorf("%d of %d clients got a session", granted, connections)
	}
	r.finish()
}

func TestAFloodOfGroupMembers(t *testing.T) {
	r := start(t, harness.Settings{"group.min.session.timeout.ms": "1000", "offsets.retention.check.interval.ms": "500"})
	join := func(version int16, group string, subscription []byte) func(*wire.Client, int) error {
		return func(conn *wire.Client, n int) error {
			resp, err := (&kmsg.JoinGroupRequest{
				Version: version, Group: fmt.Sprint(group, n), SessionTimeoutMillis: 3000, RebalanceTimeoutMillis: 3000,
				ProtocolType: "other", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "any", Metadata: subscription}},
			}).RequestWith(t.Context(), conn)
			if err != nil {
				return err
			}
			return allowing(resp.ErrorCode, kerr.MemberIDRequired, kerr.CoordinatorNotAvailable)
		}
	}
	r.flood(8, 800, join(3, "heavy", make([]byte, 250_000)))
	r.AwaitLog("millrace.max.group.member.bytes")
	r.wantOrdinaryService()
	// From v4 a client is first told its id, and these never come back with it.
	r.flood(8, 3000, join(5, strings.Repeat("g", 32_000), nil))
	r.wantHeapBelow(70e6)
	r.finish()
}

func TestAFloodOfTopics(t *testing.T) {
	const partitions = 500
	r := start(t, harness.Settings{"log.segment.delete.delay.ms": "0"})
	created := make([]string, 1000)
	r.flood(8, len(created), func(conn *wire.Client, n int) error {
		// With no time to wait, the requests run ahead of the controller.
		topic := kmsg.CreateTopicsRequestTopic{Topic: fmt.Sprint("flood-", n), NumPartitions: partitions, ReplicationFactor: 1}
		resp, err := (&kmsg.CreateTopicsRequest{Version: 4, Topics: []kmsg.CreateTopicsRequestTopic{topic}}).RequestWith(t.Context(), conn)
		if err != nil || resp.Topics[0].ErrorCode == kerr.PolicyViolation.Code {
			return err
		}
		created[n] = topic.Topic
		return allowing(resp.Topics[0].ErrorCode, kerr.RequestTimedOut)
	})
	created = slices.DeleteFunc(created, func(topic string) bool { return topic == "" })
	const allowed = 10_313 // the default of millrace.max.partitions
	if len(created) != allowed/partitions {
		t.Fatalf("%d topics of %d partitions were created, where %d partitions are allowed", len(created), partitions, allowed)
	}
	r.AwaitTopics(created...)
	r.wantOrdinaryService()
	r.deleteTopics(created...)
	r.finish()
}

func offsetFetch(partitions int) *kmsg.OffsetFetchRequest {
	indexes := make([]int32, partitions)
	for i := range indexes {
		indexes[i] = int32(i)
	}
	return &kmsg.OffsetFetchRequest{Version: 5, Group: "any", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "none", Partitions: indexes}}}
}

func TestRequestsThatNameAMillionPartitions(t *testing.T) {
	const million = 1_000_000
	r := start(t, nil)
	requests := []kmsg.Request{
		produceRequest("none", oneToEach, make([][]byte, million)...),
		fetchRequest(4, "none", million, time.Hour),
		offsetFetch(million),
		offsetFetch(60_000), // which is small enough to be read
		&kmsg.DescribeGroupsRequest{Version: 5, Groups: make([]string, million)},
		&kmsg.ListOffsetsRequest{Version: 1, Topics: []kmsg.ListOffsetsRequestTopic{
			{Topic: "none", Partitions: make([]kmsg.ListOffsetsRequestTopicPartition, million)},
		}},
	}
	r.flood(4, 4*len(requests), func(conn *wire.Client, n int) error {
		if _, err := conn.Request(t.Context(), requests[n/4]); err == nil {
			return fmt.Errorf("%T was answered", requests[n/4])
		}
		return nil
	})
	r.AwaitLog("request too large")
	r.AwaitLog("millrace.max.request.partitions")
	r.finish()
}

func TestManyRequestsJustWithinTheLimitAtOnce(t *testing.T) {
	const partitions, each = 29_000, 20
	r := start(t, nil)
	r.CreateTopic("empty", 1, 1, nil)
	awaitFirstByteOrEnd(t, slices.Concat(
		r.occupy(each, framed(produceRequest("none", oneToEach, make([][]byte, partitions)...))),
		r.occupy(each, framed(offsetFetch(partitions))),
		r.occupy(each, framed(fetchRequest(4, "none", partitions, 0))),
		r.occupy(4, framed(fetchRequest(4, "empty", partitions, time.Hour))),
	))
	if strings.Contains(r.Log(), "millrace.max.request.partitions") {
		t.Error("the requests were not within the limit")
	}
	r.finish()
}

func TestCompressionBombs(t *testing.T) {
	const topic = "bombed"
	r := start(t, nil)
	r.CreateTopic(topic, 1, 1, nil)
	zeros := make([]byte, 200<<20)
	bombs := [][]byte{batchOf(batch.Builder{Codec: batch.Zstd}, zeros), batchOf(batch.Builder{Codec: batch.LZ4}, zeros)}
	r.flood(40, 40, func(conn *wire.Client, n int) error {
		resp, err := produceRequest(topic, allToFirst, bombs[n%2]).RequestWith(t.Context(), conn)
		if err == nil && resp.Topics[0].Partitions[0].ErrorCode != kerr.MessageTooLarge.Code {
			err = fmt.Errorf("a bomb got the code %d", resp.Topics[0].Partitions[0].ErrorCode)
		}
		return err
	})
	r.AwaitLog("expand beyond the limit")
	r.finish()
}

func TestBatchesJustTooSmallToBeBombsFromEveryConnection(t *testing.T) {
	const topic, connections = "expanding", 1400
	r := start(t, nil)
	r.CreateTopic(topic, 1, 1, nil)
	records := batchOf(batch.Builder{Codec: batch.Zstd}, make([]byte, 4<<20-100))
	conns, request := r.occupy(connections, nil), framed(produceRequest(topic, allToFirst, records))
	r.Pause() // so that all arrive at once
	for _, conn := range conns {
		_, err := conn.Write(request)
		harness.Check(t, err)
	}
	r.Resume()
	awaitFirstByteOrEnd(t, conns)
	r.finish()
}
