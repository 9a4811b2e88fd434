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

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// fill calls add with rising numbers, from several connections, until it fails with refusal.
func (r *rig) fill(what string, refusal error, add func(conn *wire.Client, n int) error) {
	r.t.Helper()
	const connections, mostCalls = 8, 4000
	var full atomic.Bool
	began := time.Now()
	r.flood(connections, mostCalls, func(conn *wire.Client, n int) error {
		if full.Load() {
			return nil
		}
		err := add(conn, n)
		if errors.Is(err, refusal) {
			full.Store(true)
			return nil
		}
		return err
	})
	if !full.Load() {
		r.t.Fatalf("%s were never refused", what)
	}
	r.t.Logf("%s are full after %v, with a heap of %d MB", what, time.Since(began), r.footprint().heapBytes/1e6)
}

const (
	wideTopic, widePartitions = "wide", 250
	largeTopic                = "large"
)

// fillTopics creates topics of one partition, which take the most for each.
func (r *rig) fillTopics() (topics []string) {
	const perRequest = 100
	r.fill("partitions", kerr.PolicyViolation, func(conn *wire.Client, n int) error {
		req := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: int32(harness.Patience.Milliseconds())}
		for i := range perRequest {
			req.Topics = append(req.Topics, kmsg.CreateTopicsRequestTopic{Topic: fmt.Sprint("t", n*perRequest+i), NumPartitions: 1, ReplicationFactor: 1})
		}
		resp, err := req.RequestWith(r.t.Context(), conn)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.Topics[perRequest-1].ErrorCode)
	})
	all, err := (&kmsg.MetadataRequest{Version: 12}).RequestWith(r.t.Context(), r.connect())
	harness.Check(r.t, err)
	for _, topic := range all.Topics {
		topics = append(topics, *topic.Topic)
	}
	return topics
}

// fillProducers uses transactional writes that the coordinator denies, each of a new producer.
func (r *rig) fillProducers() {
	r.fill("producers", kerr.NotEnoughReplicas, func(conn *wire.Client, n int) error {
		records := batchOf(batch.Builder{Producer: &batch.Producer{ID: 1<<40 + int64(n)}, Transactional: true}, nil)
		req := produceRequest(wideTopic, oneToEach, slices.Repeat([][]byte{records}, widePartitions)...)
		req.TransactionID = new("unknown")
		resp, err := req.RequestWith(r.t.Context(), conn)
		if err != nil {
			return err
		}
		return allowing(resp.Topics[0].Partitions[0].ErrorCode, kerr.InvalidProducerIDMapping)
	})
	r.AwaitLog("millrace.max.producers")
}

func (r *rig) fillTransactionalIDs() {
	r.fill("transactional ids", kerr.CoordinatorNotAvailable, func(conn *wire.Client, n int) error {
		req := kmsg.NewPtrInitProducerIDRequest()
		req.TransactionalID, req.TransactionTimeoutMillis = new(fmt.Sprint(strings.Repeat("t", 16_000), n)), 60_000
		resp, err := req.RequestWith(r.t.Context(), conn)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.ErrorCode)
	})
	r.AwaitLog("millrace.max.transactional.id.bytes")
}

func (r *rig) fillGroups() {
	r.fill("members", kerr.CoordinatorNotAvailable, func(conn *wire.Client, n int) error {
		resp, err := (&kmsg.JoinGroupRequest{
			Version: 3, Group: fmt.Sprint("members-", n), SessionTimeoutMillis: 1_000_000, RebalanceTimeoutMillis: 1_000_000,
			ProtocolType: "other", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "any", Metadata: make([]byte, 100_000)}},
		}).RequestWith(r.t.Context(), conn)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.ErrorCode)
	})
	commit := func(version int16, partitions int) func(*wire.Client, int) error {
		return func(conn *wire.Client, n int) error {
			req := kmsg.NewPtrOffsetCommitRequest()
			req.Version, req.Group = version, fmt.Sprint(strings.Repeat("g", 1000), n)
			req.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: wideTopic, Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, partitions)}}
			for i := range partitions {
				req.Topics[0].Partitions[i].Partition = int32(i)
			}
			resp, err := req.RequestWith(r.t.Context(), conn)
			if err != nil {
				return err
			}
			return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
		}
	}
	r.fill("offsets", kerr.CoordinatorNotAvailable, commit(7, widePartitions))
	r.fill("offsets in the store", kerr.PolicyViolation, commit(0, 1))
}

func (r *rig) fillStore() {
	r.fill("ACLs", kerr.PolicyViolation, func(conn *wire.Client, n int) error { return r.createACLs(conn, n*200, 200) })
	r.fill("quotas", kerr.PolicyViolation, func(conn *wire.Client, n int) error {
		resp, err := (&kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
			Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "client-id", Name: new(fmt.Sprint(strings.Repeat("c", 2000), n))}},
			Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: 1000}},
		}}}).RequestWith(r.t.Context(), conn)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.Entries[0].ErrorCode)
	})
	r.fill("long settings", kerr.PolicyViolation, func(conn *wire.Client, n int) error {
		resp, err := (&kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: fmt.Sprint("t", n),
			Configs: []kmsg.AlterConfigsRequestResourceConfig{
				{Name: "leader.replication.throttled.replicas", Value: new(strings.Repeat("0:9,", 4000) + "0:9")},
			},
		}}}).RequestWith(r.t.Context(), conn)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.Resources[0].ErrorCode)
	})
}

func describeConfigs(topics []string) *kmsg.DescribeConfigsRequest {
	req := &kmsg.DescribeConfigsRequest{Version: 4, IncludeSynonyms: true}
	for _, topic := range topics {
		req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic})
	}
	return req
}

// Every limit has its default. What is stored is filled first, and then all that connections can hold, at the same time.
func TestEveryLimitAtOnce(t *testing.T) {
	r := start(t, withACLs(harness.Settings{}))
	r.CreateTopic(wideTopic, widePartitions, 1, nil)
	r.CreateTopic(largeTopic, 1, 1, nil)
	r.CreateTopic("__transaction_state", 3, 1, nil)
	records := batchOf(batch.Builder{}, make([]byte, 512<<10))
	_, err := r.connect().Request(t.Context(), produceRequest(largeTopic, allToFirst, slices.Repeat([][]byte{records}, 16)...))
	harness.Check(t, err)

	topics := r.fillTopics()
	configs, metadata := describeConfigs(topics), &kmsg.MetadataRequest{Version: 12}
	r.askAtOnce(8, configs, 2000*len(topics))
	r.askAtOnce(400, metadata, 40*len(topics))
	r.wantPeakWithinMemory()

	r.fillProducers()
	r.fillTransactionalIDs()
	r.fillGroups()
	r.fillStore()
	r.wantOrdinaryService()

	session := fetchRequest(12, wideTopic, widePartitions, 0)
	session.SessionEpoch = 0
	bomb := produceRequest(largeTopic, allToFirst, batchOf(batch.Builder{Codec: batch.Zstd}, make([]byte, 100<<20)))
	answered := r.occupy(60, framed(session))
	r.occupy(200, framed(fetchRequest(12, wideTopic, widePartitions, time.Hour)))
	for _, req := range []kmsg.Request{
		bomb, configs, metadata, fetchRequest(0, largeTopic, 1, 0), offsetFetch(29_000), describeAllACLs(),
		&kmsg.ListGroupsRequest{}, kmsg.NewPtrListTransactionsRequest(), &kmsg.DescribeLogDirsRequest{}, &kmsg.DescribeClientQuotasRequest{},
	} {
		answered = append(answered, r.occupy(5, framed(req))...)
	}
	r.occupy(5, unfinishedProduce(15_000_000))
	r.occupy(50, unfinishedProduce(1<<20))
	r.occupy(1500, unfinishedProduce(16_000))
	for _, limit := range []string{
		"max.connections is", "queued.max.request.bytes", "millrace.max.waiting.request.bytes",
		"millrace.max.unread.reply.bytes", "expand beyond the limit",
	} {
		r.AwaitLog(limit)
		r.wantOrdinaryService()
	}
	awaitFirstByteOrEnd(t, answered)
	t.Logf("with everything full: %+v", r.footprint())
	r.stop()
}
