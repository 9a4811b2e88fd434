package node

import (
	"context"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/segment/batch"
)

// Builders of requests, and readers of responses, that the tests share.

const testTimestamp = 1_900_000_000_000

func topicSpec(name string, partitions int32, factor int16, settings ...string) kmsg.CreateTopicsRequestTopic {
	spec := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: factor}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		spec.Configs = append(spec.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	return spec
}

func createTopics(tb testing.TB, to kmsg.Requestor, specs ...kmsg.CreateTopicsRequestTopic) []kmsg.CreateTopicsResponseTopic {
	tb.Helper()
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics, req.TimeoutMillis = specs, int32(testPatience.Milliseconds())
	return ask[*kmsg.CreateTopicsResponse](tb, to, 7, req).Topics
}

// batchOf makes a batch of values, a millisecond apart from testTimestamp.
func batchOf(builder batch.Builder, values ...string) batch.Batch {
	for i, value := range values {
		builder.Add(testTimestamp+int64(i), []byte("key"), []byte(value))
	}
	return builder.Build()
}

func plainBatch(values ...string) batch.Batch { return batchOf(batch.Builder{}, values...) }

func produceRequest(topic string, partition int32, acks int16, records []byte) *kmsg.ProduceRequest {
	req := kmsg.NewPtrProduceRequest()
	req.Version, req.Acks, req.TimeoutMillis = 11, acks, int32(testPatience.Milliseconds())
	req.Topics = []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}}}}
	return req
}

func produce(tb testing.TB, to kmsg.Requestor, topic string, partition int32, records []byte) kmsg.ProduceResponseTopicPartition {
	tb.Helper()
	return ask[*kmsg.ProduceResponse](tb, to, 11, produceRequest(topic, partition, -1, records)).Topics[0].Partitions[0]
}

func mustProduce(tb testing.TB, to kmsg.Requestor, topic string, partition int32, values ...string) {
	tb.Helper()
	must(tb, kerr.ErrorForCode(produce(tb, to, topic, partition, plainBatch(values...)).ErrorCode))
}

// fetchRequest asks for partitions 0, 1, ... of a topic, each from its offset, without waiting.
func fetchRequest(topic string, offsets ...int64) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MinBytes, req.SessionEpoch = 12, 1, -1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic}}
	for i, offset := range offsets {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = int32(i), offset, 1<<20
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, p)
	}
	return req
}

// valuesIn decodes the whole entries in a fetch response's records.
func valuesIn(tb testing.TB, records []byte) (values []string) {
	tb.Helper()
	for {
		entry, rest, err := batch.Next(records)
		if err != nil {
			return values
		}
		must(tb, entry.CheckCRC())
		for record, err := range entry.Records(1 << 26) {
			must(tb, err)
			values = append(values, string(record.Value))
		}
		records = rest
	}
}

// consume polls until it has count records.
func consume(tb testing.TB, client *kgo.Client, count int) (records []*kgo.Record) {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), testPatience)
	defer cancel()
	for len(records) < count {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			tb.Fatalf("after %d of %d records: %v", len(records), count, err)
		}
		records = append(records, fetches.Records()...)
	}
	return records
}

func wantCode(tb testing.TB, got int16, want error) {
	tb.Helper()
	if err := kerr.ErrorForCode(got); err != want { //nolint:errorlint // both are bare kerr values, or nil
		tb.Errorf("got %v, want %v", err, want)
	}
}

func wantEqual[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		tb.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
