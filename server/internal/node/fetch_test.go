package node

import (
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/segment/batch"
)

// longWait outlasts testPatience, so a fetch that sits it out fails its test.
const longWait = 10 * 60 * 1000

// contents maps the partitions in a response to their values.
func contents(t *testing.T, resp *kmsg.FetchResponse) map[int32][]string {
	t.Helper()
	wantCode(t, resp.ErrorCode, nil)
	found := map[int32][]string{}
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			wantCode(t, p.ErrorCode, nil)
			found[p.Partition] = valuesIn(t, p.RecordBatches)
		}
	}
	return found
}

func TestALongPollWaitsForMinBytes(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 2)
	req := fetchRequest("orders", 0, 0)
	req.MaxWaitMillis, req.MinBytes = longWait, 1000
	consumer, producer, large := b.dial(t), b.connect(), strings.Repeat("x", 1000)
	consumer.send(framed(req))
	mustProduce(t, producer, "orders", 0, "small")
	mustProduce(t, producer, "orders", 1, large)
	resp := &kmsg.FetchResponse{Version: req.Version}
	consumer.receive(0, resp)
	wantEqual(t, "records", contents(t, resp), map[int32][]string{0: {"small"}, 1: {large}})

	req = fetchRequest("orders", 1)
	req.MaxWaitMillis = 10
	empty := ask[*kmsg.FetchResponse](t, producer, 12, req).Topics[0].Partitions[0]
	if empty.RecordBatches == nil || len(empty.RecordBatches) > 0 {
		t.Errorf("an empty answer carries %#v, and must carry zero bytes", empty.RecordBatches)
	}
}

func TestALongPollEndsWithItsTopicAndWithTheBroker(t *testing.T) {
	b := startBroker(t)
	b.createTopic("doomed", 1)
	b.createTopic("quiet", 1)
	park := func(topic string) rawConn {
		req, conn := fetchRequest(topic, 0), b.dial(t)
		req.MaxWaitMillis = longWait
		conn.send(framed(req))
		return conn
	}
	doomed, _ := park("doomed"), park("quiet")
	ask[*kmsg.DeleteTopicsResponse](t, b.connect(), 5, &kmsg.DeleteTopicsRequest{TopicNames: []string{"doomed"}, TimeoutMillis: longWait})
	resp := &kmsg.FetchResponse{Version: 12}
	doomed.receive(0, resp)
	wantCode(t, resp.Topics[0].Partitions[0].ErrorCode, kerr.UnknownTopicOrPartition)
	b.stop()
}

func TestOnlyTheFirstBatchMayPassTheLimits(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 2)
	conn, large := b.connect(), strings.Repeat("x", 100_000)
	mustProduce(t, conn, "orders", 0, large)
	mustProduce(t, conn, "orders", 1, large)
	req := fetchRequest("orders", 0, 0)
	req.MaxBytes = 150_000
	req.Topics[0].Partitions[0].PartitionMaxBytes = 10
	partitions := ask[*kmsg.FetchResponse](t, conn, 12, req).Topics[0].Partitions
	wantEqual(t, "first partition", valuesIn(t, partitions[0].RecordBatches), []string{large})
	wantEqual(t, "bytes of a batch that does not fit", len(partitions[1].RecordBatches), 0)
}

func TestAFetchCarriesWholeBatchesAndDoesNotWaitForThePartLeftOut(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 1)
	conn, value := b.connect(), strings.Repeat("x", 1000)
	for range 3 {
		mustProduce(t, conn, "orders", 0, value)
	}
	req := fetchRequest("orders", 0)
	req.MaxWaitMillis, req.MinBytes, req.Topics[0].Partitions[0].PartitionMaxBytes = longWait, 2500, 2500
	records := ask[*kmsg.FetchResponse](t, conn, 12, req).Topics[0].Partitions[0].RecordBatches
	wantEqual(t, "bytes", len(records), 2*len(plainBatch(value)))
}

func TestFetchErrors(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 1)
	conn := b.connect()
	for want, spoil := range map[*kerr.Error]func(*kmsg.FetchRequest){
		kerr.OffsetOutOfRange:        func(r *kmsg.FetchRequest) { r.Topics[0].Partitions[0].FetchOffset = 1 },
		kerr.UnknownTopicOrPartition: func(r *kmsg.FetchRequest) { r.Topics[0].Topic = "nothing" },
		kerr.UnknownTopicID:          func(r *kmsg.FetchRequest) { r.Version, r.Topics[0].TopicID = 17, kafka.TopicID{1} },
		kerr.UnknownLeaderEpoch:      func(r *kmsg.FetchRequest) { r.Topics[0].Partitions[0].CurrentLeaderEpoch = 5 },
		kerr.NotLeaderForPartition:   func(r *kmsg.FetchRequest) { r.ReplicaID = 99 },
	} {
		req := fetchRequest("orders", 0)
		req.MaxWaitMillis = longWait
		spoil(req)
		result := ask[*kmsg.FetchResponse](t, conn, req.Version, req).Topics[0].Partitions[0]
		wantCode(t, result.ErrorCode, want)
		if result.HighWatermark != -1 || result.RecordBatches == nil {
			t.Errorf("%v came with high watermark %d and records %#v", want, result.HighWatermark, result.RecordBatches)
		}
	}
}

func TestASessionNamesOnlyWhatChanged(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 3)
	conn, producer := b.connect(), b.connect()
	mustProduce(t, producer, "orders", 0, "a")
	req := fetchRequest("orders", 0, 0, 0)
	req.SessionEpoch = 0
	resp := ask[*kmsg.FetchResponse](t, conn, 12, req)
	wantEqual(t, "full response", contents(t, resp), map[int32][]string{0: {"a"}, 1: nil, 2: nil})
	session, epoch := resp.SessionID, int32(0)
	next := func(req *kmsg.FetchRequest) *kmsg.FetchResponse {
		epoch++
		req.SessionID, req.SessionEpoch = session, epoch
		return ask[*kmsg.FetchResponse](t, conn, req.Version, req)
	}

	wantEqual(t, "records not yet passed", contents(t, next(fetchRequest("orders"))), map[int32][]string{0: {"a"}})
	wantEqual(t, "nothing new", contents(t, next(fetchRequest("orders", 1))), map[int32][]string{})
	mustProduce(t, producer, "orders", 1, "b")
	mustProduce(t, producer, "orders", 2, "c")
	req = fetchRequest("orders")
	req.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: "orders", Partitions: []int32{1}}}
	wantEqual(t, "news of the partitions still held", contents(t, next(req)), map[int32][]string{2: {"c"}})

	req = fetchRequest("orders")
	req.Version = 13
	wantCode(t, next(req).ErrorCode, kerr.FetchSessionTopicIDError)
	wantCode(t, next(fetchRequest("orders")).ErrorCode, kerr.InvalidFetchSessionEpoch)
	conn = producer
	wantCode(t, next(fetchRequest("orders")).ErrorCode, kerr.FetchSessionIDNotFound)
}

func TestASessionSharesItsBudgetInTurn(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 3)
	conn := b.connect()
	for partition := range int32(3) {
		mustProduce(t, conn, "orders", partition, "a")
	}
	var served []int32
	req := fetchRequest("orders", 0, 0, 0)
	for epoch := range int32(4) {
		req.SessionEpoch, req.MaxBytes = epoch, 1
		resp := ask[*kmsg.FetchResponse](t, conn, 12, req)
		for partition, values := range contents(t, resp) {
			if len(values) > 0 {
				served = append(served, partition)
			}
		}
		req = fetchRequest("orders")
		req.SessionID = resp.SessionID
	}
	wantEqual(t, "partitions served", served, []int32{0, 1, 2, 0})
}

func TestSessionSlotsComeBackWithTheirConnections(t *testing.T) {
	b := startBroker(t, "max.incremental.fetch.session.cache.slots=1")
	b.createTopic("orders", 1)
	opens := func(conn kmsg.Requestor) bool {
		req := fetchRequest("orders", 0)
		req.SessionEpoch = 0
		return ask[*kmsg.FetchResponse](t, conn, 12, req).SessionID != 0
	}
	first, second := b.connect(), b.connect()
	wantEqual(t, "sessions granted", []bool{opens(first), opens(second)}, []bool{true, false})
	first.Close()
	eventually(t, "the slot", func() bool { return opens(second) })
}

func TestDownConversionIsBoundedAndCanBeRefused(t *testing.T) {
	b := startBroker(t)
	b.createTopic("large", 1)
	b.createTopic("modern", 1, "message.downconversion.enable=false")
	conn := b.connect()
	for range 12 {
		mustProduce(t, conn, "large", 0, strings.Repeat("x", 900_000))
	}
	var counts []int
	for offset := 0; offset < 12; offset += counts[len(counts)-1] {
		req := fetchRequest("large", int64(offset))
		req.Topics[0].Partitions[0].PartitionMaxBytes = 50 << 20
		counts = append(counts, max(1, len(contents(t, ask[*kmsg.FetchResponse](t, conn, 2, req))[0])))
	}
	wantEqual(t, "records in each response", counts, []int{5, 5, 2})
	wantCode(t, ask[*kmsg.FetchResponse](t, conn, 3, fetchRequest("modern", 0)).Topics[0].Partitions[0].ErrorCode, kerr.UnsupportedVersion)
}

func listOffset(t *testing.T, to kmsg.Requestor, version int16, topic string, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	t.Helper()
	query := kmsg.NewListOffsetsRequestTopicPartition()
	query.Timestamp, query.MaxNumOffsets = timestamp, 5
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{query}}}
	return ask[*kmsg.ListOffsetsResponse](t, to, version, req).Topics[0].Partitions[0]
}

func TestListOffsets(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 1)
	conn := b.connect()
	produce(t, conn, "orders", 0, batchOf(batch.Builder{Codec: batch.LZ4}, "a", "b", "c"))
	mustProduce(t, conn, "orders", 0, "d")
	for timestamp, want := range map[int64][3]int64{ // offset, timestamp, leader epoch
		-1: {4, -1, 0}, -2: {0, -1, 0}, -3: {2, testTimestamp + 2, 0}, -4: {0, -1, 0}, -5: {-1, -1, -1},
		0: {0, testTimestamp, 0}, testTimestamp + 1: {1, testTimestamp + 1, 0}, testTimestamp + 3: {-1, -1, -1},
	} {
		got := listOffset(t, conn, 9, "orders", timestamp)
		wantCode(t, got.ErrorCode, nil)
		wantEqual(t, "answer", [3]int64{got.Offset, got.Timestamp, int64(got.LeaderEpoch)}, want)
	}
	wantEqual(t, "v0 latest", listOffset(t, conn, 0, "orders", -1).OldStyleOffsets, []int64{4, 0})
	wantEqual(t, "v0 earliest", listOffset(t, conn, 0, "orders", -2).OldStyleOffsets, []int64{0})
	wantCode(t, listOffset(t, conn, 6, "orders", -3).ErrorCode, kerr.UnsupportedVersion)
	wantCode(t, listOffset(t, conn, 9, "nothing", -1).ErrorCode, kerr.UnknownTopicOrPartition)

	epochs := kmsg.NewPtrOffsetForLeaderEpochRequest()
	epochs.Topics = []kmsg.OffsetForLeaderEpochRequestTopic{{Topic: "orders", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{
		{LeaderEpoch: 0}, {LeaderEpoch: 3}, {CurrentLeaderEpoch: 1},
	}}}
	ends := ask[*kmsg.OffsetForLeaderEpochResponse](t, conn, 4, epochs).Topics[0].Partitions
	wantEqual(t, "ends of epochs", []int64{ends[0].EndOffset, ends[1].EndOffset}, []int64{4, -1})
	wantCode(t, ends[2].ErrorCode, kerr.UnknownLeaderEpoch)
}

func TestDeletedRecordsStayDeletedAfterACrash(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 1)
	b.createTopic("table", 1, "cleanup.policy=compact")
	mustProduce(t, b.connect(), "orders", 0, "a", "b", "c")
	remove := func(topic string, offset int64) kmsg.DeleteRecordsResponseTopicPartition {
		req := &kmsg.DeleteRecordsRequest{TimeoutMillis: longWait, Topics: []kmsg.DeleteRecordsRequestTopic{
			{Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: offset}}},
		}}
		return ask[*kmsg.DeleteRecordsResponse](t, b.connect(), 2, req).Topics[0].Partitions[0]
	}
	wantEqual(t, "low watermark", remove("orders", 2).LowWatermark, 2)
	wantCode(t, remove("orders", 4).ErrorCode, kerr.OffsetOutOfRange)
	wantCode(t, remove("table", 0).ErrorCode, kerr.PolicyViolation)
	b.crash()
	b.start()
	wantEqual(t, "log start", listOffset(t, b.connect(), 9, "orders", -2).Offset, 2)
	wantCode(t, ask[*kmsg.FetchResponse](t, b.connect(), 12, fetchRequest("orders", 1)).Topics[0].Partitions[0].ErrorCode, kerr.OffsetOutOfRange)
	wantEqual(t, "up to the high watermark", remove("orders", -1).LowWatermark, 3)
}
