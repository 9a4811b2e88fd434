package harness

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace-broker/millrace/segment/batch"
)

// HangTransaction writes "hanging" to a topic's partition 0, an hour ago and in a transaction of which no coordinator
// knows. The broker must lead the partition, with transaction.partition.verification.enable off.
func (b *Broker) HangTransaction(topic string, producerID int64) {
	b.tb.Helper()
	builder := batch.Builder{Transactional: true, Producer: &batch.Producer{ID: producerID}}
	builder.Add(time.Now().Add(-time.Hour).UnixMilli(), nil, []byte("hanging"))
	req := &kmsg.ProduceRequest{TransactionID: new("forgotten"), Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: builder.Build()}}},
	}}
	// A later Produce would have the coordinator add the partition.
	resp, err := req.RequestWith(b.tb.Context(), b.Client(kgo.MaxVersions(kversion.V3_9_0())).SeedBrokers()[0])
	Check(b.tb, err)
	Check(b.tb, kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode))
}
