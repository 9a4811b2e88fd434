package node

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/admin"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// These tests send small requests that could each make a broker hold gigabytes.

func allocatedDuring(do func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	do()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestALongTopicNameIsNotCopiedForEachPartition(t *testing.T) {
	const partitions = 10_000
	conn, name := startBroker(t).connect(), strings.Repeat("n", 32_000)
	produce := produceRequest(name, 0, 1, nil)
	produce.Topics[0].Partitions = slices.Repeat(produce.Topics[0].Partitions, partitions)
	fetch := fetchRequest(name, make([]int64, partitions)...)
	fetch.SessionEpoch = 0
	allocated := allocatedDuring(func() {
		produced := ask[*kmsg.ProduceResponse](t, conn, 11, produce).Topics[0].Partitions
		wantCode(t, produced[partitions-1].ErrorCode, kerr.UnknownTopicOrPartition)
		fetched := ask[*kmsg.FetchResponse](t, conn, 12, fetch).Topics[0].Partitions
		wantCode(t, fetched[partitions-1].ErrorCode, kerr.UnknownTopicOrPartition)
	})
	if allocated > uint64(partitions*len(name)/2) {
		t.Errorf("two requests allocated %d MiB", allocated>>20)
	}
	fetch.Topics[0].Topic = strings.Repeat("n", 1<<15)
	if _, err := conn.Request(t.Context(), fetch); err == nil {
		t.Error("a string longer than the protocol allows was taken")
	}
}

func TestAPartitionNamedAgainInAFetchIsReadOnceFromItsLastOffset(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 2)
	conn := b.connect()
	mustProduce(t, conn, "orders", 0, "a")
	mustProduce(t, conn, "orders", 0, "b")
	req := fetchRequest("orders", 0, 0, 1)
	req.Topics[0].Partitions[2].Partition = 0
	resp := ask[*kmsg.FetchResponse](t, conn, 12, req)
	wantEqual(t, "answers", len(resp.Topics[0].Partitions), 2)
	wantEqual(t, "records", contents(t, resp), map[int32][]string{0: {"b"}, 1: nil})
}

func TestALongRunOfBatchesForOnePartitionKeepsItsOrder(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 1, "compression.type=uncompressed")
	req := produceRequest("orders", 0, -1, batchOf(batch.Builder{Codec: batch.Zstd}, "a"))
	req.Topics[0].Partitions = slices.Repeat(req.Topics[0].Partitions, 200)
	results := ask[*kmsg.ProduceResponse](t, b.connect(), 11, req).Topics[0].Partitions
	wantEqual(t, "answers", len(results), 200)
	for i, result := range results {
		wantEqual(t, "offset", result.BaseOffset, int64(i))
	}
}

func TestOneRequestCreatesABoundedNumberOfTopics(t *testing.T) {
	req := kmsg.NewPtrCreateTopicsRequest()
	req.ValidateOnly = true
	for i := range 10_001 {
		req.Topics = append(req.Topics, topicSpec(fmt.Sprint("t", i), 1, 1))
	}
	topics := ask[*kmsg.CreateTopicsResponse](t, startBroker(t).connect(), 4, req).Topics
	wantCode(t, topics[9_999].ErrorCode, nil)
	wantCode(t, topics[10_000].ErrorCode, kerr.PolicyViolation)
}

func TestARefusedTopicTakesNoneOfThePartitionsAllowed(t *testing.T) {
	conn := startBroker(t, "millrace.max.partitions=3").connect()
	topics := createTopics(t, conn, topicSpec("no spaces", 3, 1), topicSpec("wide", 3, 2), topicSpec("good", 3, 1), topicSpec("more", 1, 1))
	for i, want := range []error{kerr.InvalidTopicException, kerr.InvalidReplicationFactor, nil, kerr.PolicyViolation} {
		wantCode(t, topics[i].ErrorCode, want)
	}
}

func TestATopicNamedManyTimesIsDeletedOnce(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 1)
	req := &kmsg.DeleteTopicsRequest{TopicNames: slices.Repeat([]string{"orders"}, 100), TimeoutMillis: longWait}
	for _, topic := range ask[*kmsg.DeleteTopicsResponse](t, b.connect(), 5, req).Topics {
		wantCode(t, topic.ErrorCode, nil)
	}
	wantEqual(t, "log lines", strings.Count(b.logged.String(), `msg="deleting a topic"`), 1)
}

func TestTheOldestListOffsetsListsAPartitionsSegmentsOnce(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 1)
	query := kmsg.ListOffsetsRequestTopicPartition{Timestamp: -1, MaxNumOffsets: 5}
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: "orders", Partitions: []kmsg.ListOffsetsRequestTopicPartition{query, query}}}
	answers := ask[*kmsg.ListOffsetsResponse](t, b.connect(), 0, req).Topics[0].Partitions
	wantEqual(t, "offsets", answers[0].OldStyleOffsets, []int64{0})
	wantCode(t, answers[1].ErrorCode, kerr.InvalidRequest)
}

func TestEveryKindOfRequestIsHeldToTheLimitOnEntries(t *testing.T) {
	b := startBroker(t, "millrace.max.request.partitions=300")
	for entries, answered := range map[int]bool{300: true, 301: false} {
		for _, req := range []kmsg.Request{
			&kmsg.OffsetFetchRequest{Version: 5, Topics: []kmsg.OffsetFetchRequestTopic{{Partitions: make([]int32, entries-1)}, {}}},
			&kmsg.DescribeGroupsRequest{Version: 5, Groups: make([]string, entries)},
			&kmsg.AddPartitionsToTxnRequest{Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Partitions: make([]int32, entries)}}},
			&kmsg.ProduceRequest{Acks: 1, Topics: []kmsg.ProduceRequestTopic{{Partitions: make([]kmsg.ProduceRequestTopicPartition, entries)}}},
			fetchRequest("none", make([]int64, entries)...),
		} {
			if _, err := b.connect().Request(t.Context(), req); (err == nil) != answered {
				t.Errorf("%T with %d entries: %v", req, entries, err)
			}
		}
	}
	b.awaitLog("millrace.max.request.partitions")
}

func TestLessMemoryForHandlingMeansSmallerRequests(t *testing.T) {
	b := startBroker(t, "millrace.max.request.handling.bytes=33554432")
	req := &kmsg.DescribeGroupsRequest{Groups: slices.Repeat([]string{strings.Repeat("g", 30_000)}, 8)}
	ask[*kmsg.DescribeGroupsResponse](t, b.connect(), 5, req)
	req.Groups = append(req.Groups, req.Groups[0])
	if _, err := b.connect().Request(t.Context(), req); err == nil {
		t.Error("a request above the limit was answered")
	}
	b.awaitLog("the limit for DescribeGroups is 262144")
}

func TestALongPollOfManyPartitionsDoesNotSitOnItsMemory(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 1)
	req := fetchRequest("orders", make([]int64, 300)...)
	req.MaxWaitMillis = math.MaxInt32
	wantEqual(t, "answers", len(ask[*kmsg.FetchResponse](t, b.connect(), 12, req).Topics[0].Partitions), 300)
}

func TestRequestsThatRunAheadOfTheControllerKeepToThePartitionsAllowed(t *testing.T) {
	b := startBroker(t, "millrace.max.partitions=4", "controlled.shutdown.enable=false")
	b.controller.Close() // so that it announces nothing
	create := func(name string, partitions int) int16 {
		topics := []admin.NewTopic{{Name: name, Partitions: partitions, Factor: 1}}
		b.handlers.Admin.CreateTopics(t.Context(), topics, false, func(int) error { return nil })
		return errcode.Of(topics[0].Err)
	}
	wantCode(t, create("first", 1), nil)
	wantCode(t, create("first", 3), kerr.TopicAlreadyExists)
	wantCode(t, create("second", 3), nil)
	wantCode(t, create("third", 1), kerr.PolicyViolation)
}
