package node

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/coordinator/share"
	"github.com/millrace-broker/millrace/server/internal/delivery/window"
)

const queueGroup = "workers"

// queueSettings give a cluster one share coordinator, so that a test can tell where it is.
func queueSettings(factor int, more ...string) []string {
	return slices.Concat([]string{
		"share.coordinator.state.topic.num.partitions=1", fmt.Sprint("share.coordinator.state.topic.replication.factor=", factor),
		fmt.Sprint("share.coordinator.state.topic.min.isr=", min(factor, 2)),
	}, more)
}

// startQueue returns a lone broker on which queueGroup begins at the start of the placed partition.
func startQueue(tb testing.TB, settings ...string) *testBroker {
	tb.Helper()
	b := startBroker(tb, queueSettings(1, settings...)...)
	b.createTopic(placed.Topic, 1)
	b.initializeQueue(placed.Topic, 1, 0)
	return b
}

func (b *testBroker) partitionIDs(name string) (ids []kafka.PartitionID) {
	topic := b.cluster.Topic(name)
	for _, p := range topic.Partitions {
		ids = append(ids, kafka.PartitionID{Topic: topic.ID, Index: p.Index})
	}
	return ids
}

func (b *testBroker) initializeQueue(topic string, epoch int32, start int64) {
	b.t.Helper()
	starts := map[kafka.PartitionID]int64{}
	for _, id := range b.partitionIDs(topic) {
		starts[id] = start
	}
	for _, err := range b.shareStates.Initialize(b.t.Context(), queueGroup, epoch, starts) {
		b.t.Fatal(err)
	}
}

func (b *testBroker) queueSummary() share.Summary {
	b.t.Helper()
	ids := b.partitionIDs(placed.Topic)
	summary := b.shareStates.Summaries(b.t.Context(), queueGroup, ids)[ids[0]]
	must(b.t, summary.Err)
	return summary
}

// worker is a member of queueGroup on one broker. It acknowledges in the first of its partitions.
type worker struct {
	t     testing.TB
	link  *wire.Client
	name  string
	epoch int32
	ids   []kafka.PartitionID
}

func (b *testBroker) worker(name string) *worker { return b.workerOn(placed.Topic, name) }

func (b *testBroker) workerOn(topic, name string) *worker {
	return &worker{t: b.t, link: b.connect(), name: name, ids: b.partitionIDs(topic)}
}

func acks(kind int8, first, last int64) window.Ack {
	return window.Ack{First: first, Last: last, Types: []int8{kind}}
}

func (w *worker) request(maxRecords int32, acks ...window.Ack) *kmsg.ShareFetchRequest {
	req := &kmsg.ShareFetchRequest{
		Version: 2, GroupID: new(queueGroup), MemberID: &w.name, ShareSessionEpoch: w.epoch,
		MaxWaitMillis: int32(testPatience.Milliseconds() / 2), MaxBytes: 50 << 20, MaxRecords: maxRecords,
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: w.ids[0].Topic}},
	}
	w.epoch++
	for _, id := range w.ids {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.ShareFetchRequestTopicPartition{Partition: id.Index})
	}
	for _, a := range acks {
		batches := &req.Topics[0].Partitions[0].AcknowledgementBatches
		*batches = append(*batches, kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch{
			FirstOffset: a.First, LastOffset: a.Last, AcknowledgeTypes: a.Types,
		})
	}
	return req
}

func (w *worker) send(req *kmsg.ShareFetchRequest) *kmsg.ShareFetchResponse {
	w.t.Helper()
	return ask[*kmsg.ShareFetchResponse](w.t, w.link, req.Version, req)
}

// given lists the acquired records of a response that has no errors, each as value/deliveries.
func given(tb testing.TB, resp *kmsg.ShareFetchResponse) (records []string) {
	tb.Helper()
	must(tb, kerr.ErrorForCode(resp.ErrorCode))
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			must(tb, kerr.ErrorForCode(cmp.Or(p.ErrorCode, p.AcknowledgeErrorCode)))
			values := valuesByOffset(tb, p.Records)
			for _, a := range p.AcquiredRecords {
				for offset := a.FirstOffset; offset <= a.LastOffset; offset++ {
					records = append(records, fmt.Sprintf("%s/%d", values[offset], a.DeliveryCount))
				}
			}
		}
	}
	return records
}

func valuesByOffset(tb testing.TB, data []byte) map[int64]string {
	tb.Helper()
	values := map[int64]string{}
	for len(data) > 0 {
		b, rest, err := batch.Next(data)
		must(tb, err)
		must(tb, b.CheckCRC())
		for record, err := range b.Records(1 << 24) {
			must(tb, err)
			values[record.Offset] = string(record.Value)
		}
		data = rest
	}
	return values
}

func (w *worker) wantGiven(maxRecords int32, want ...string) {
	w.t.Helper()
	req := w.request(maxRecords)
	if len(want) == 0 {
		req.MaxWaitMillis = 50
	}
	wantEqual(w.t, "given to "+w.name, given(w.t, w.send(req)), want)
}

// later sends a fetch, and returns how to get its response.
func (w *worker) later(maxRecords int32) func() *kmsg.ShareFetchResponse {
	req, done := w.request(maxRecords), make(chan struct{})
	var resp *kmsg.ShareFetchResponse
	var err error
	go func() {
		defer close(done)
		resp, err = req.RequestWith(w.t.Context(), w.link)
	}()
	return func() *kmsg.ShareFetchResponse {
		<-done
		must(w.t, err)
		return resp
	}
}

func (w *worker) tryAck(acks ...window.Ack) (errorCode int16) {
	w.t.Helper()
	var p kmsg.ShareAcknowledgeRequestTopicPartition
	req := &kmsg.ShareAcknowledgeRequest{GroupID: new(queueGroup), MemberID: &w.name, ShareSessionEpoch: w.epoch}
	for _, a := range acks {
		req.IsRenewAck = req.IsRenewAck || a.Types[0] == window.Renew
		p.AcknowledgementBatches = append(p.AcknowledgementBatches, kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch{
			FirstOffset: a.First, LastOffset: a.Last, AcknowledgeTypes: a.Types,
		})
	}
	req.Topics = []kmsg.ShareAcknowledgeRequestTopic{{TopicID: w.ids[0].Topic, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{p}}}
	w.epoch++
	version := int16(2)
	if w.epoch%2 == 0 && !req.IsRenewAck { // so that both are used
		version = 1
	}
	resp := ask[*kmsg.ShareAcknowledgeResponse](w.t, w.link, version, req)
	if resp.ErrorCode != 0 {
		return resp.ErrorCode
	}
	return resp.Topics[0].Partitions[0].ErrorCode
}

func (w *worker) ack(acks ...window.Ack) {
	w.t.Helper()
	must(w.t, kerr.ErrorForCode(w.tryAck(acks...)))
}

func (b *testBroker) awaitShareSessions(want int) {
	b.t.Helper()
	eventually(b.t, fmt.Sprint(want, " share sessions"), func() bool { return b.delivery.Counts().Sessions == want })
}
