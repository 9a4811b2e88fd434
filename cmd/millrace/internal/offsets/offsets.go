// Package offsets finds where partitions start and end, and the offsets that words such as "start" or "15m" stand for.
package offsets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
)

// Sorted returns the keys of m by topic and index.
func Sorted[V any](m map[kafka.Partition]V) []kafka.Partition {
	return slices.SortedFunc(maps.Keys(m), kafka.Partition.Compare)
}

// Range is what a partition holds. End is the offset after the last record that can be read.
type Range struct{ Start, End int64 }

// Query says which partitions to ask about.
type Query struct {
	Partitions []kadm.PartitionDetail
	// Committed makes a range end at the first open transaction.
	Committed bool
}

// Select returns the given partitions of a topic, or all if none are given.
func Select(topic kadm.TopicDetail, indexes []int32) ([]kadm.PartitionDetail, error) {
	for _, index := range indexes {
		if _, ok := topic.Partitions[index]; !ok {
			return nil, fmt.Errorf("topic %q has no partition %d; its last is %d", topic.Topic, index, len(topic.Partitions)-1)
		}
	}
	return slices.DeleteFunc(topic.Partitions.Sorted(), func(p kadm.PartitionDetail) bool {
		return len(indexes) > 0 && !slices.Contains(indexes, p.Partition)
	}), nil
}

// Ranges returns the ranges that could be learned, and an error if that is not all of them.
func (q Query) Ranges(ctx context.Context, c *client.Client) (map[kafka.Partition]Range, error) {
	const earliest, latest = -2, -1
	starts, startErr := q.list(ctx, c, earliest)
	ends, endErr := q.list(ctx, c, latest)
	ranges := make(map[kafka.Partition]Range)
	for p, end := range ends {
		if start, ok := starts[p]; ok {
			ranges[p] = Range{start, max(start, end)}
		}
	}
	return ranges, cmp.Or(startErr, endErr)
}

// list leaves out partitions without a leader, for which kadm would wait until its time is up.
func (q Query) list(ctx context.Context, c *client.Client, timestampMs int64) (map[kafka.Partition]int64, error) {
	req := kmsg.NewPtrListOffsetsRequest()
	if q.Committed {
		req.IsolationLevel = 1
	}
	var errs []error
	byTopic := make(map[string][]kmsg.ListOffsetsRequestTopicPartition)
	for _, p := range q.Partitions {
		if p.Leader < 0 {
			errs = append(errs, fmt.Errorf("partition %v has no leader", kafka.Partition{Topic: p.Topic, Index: p.Partition}))
			continue
		}
		asked := kmsg.NewListOffsetsRequestTopicPartition()
		asked.Partition, asked.Timestamp = p.Partition, timestampMs
		byTopic[p.Topic] = append(byTopic[p.Topic], asked)
	}
	for topic, partitions := range byTopic {
		req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: partitions})
	}
	found := make(map[kafka.Partition]int64)
	if len(req.Topics) > 0 {
		for _, shard := range c.RequestSharded(ctx, req) {
			if shard.Err != nil {
				errs = append(errs, fmt.Errorf("list offsets: %w", client.Refusal(shard.Err, "")))
			} else {
				errs = append(errs, collect(found, shard.Resp.(*kmsg.ListOffsetsResponse))...)
			}
		}
	}
	const shown = 3
	if len(errs) > shown {
		errs = append(errs[:shown], fmt.Errorf("and %d more", len(errs)-shown))
	}
	return found, errors.Join(errs...)
}

func collect(into map[kafka.Partition]int64, resp *kmsg.ListOffsetsResponse) (errs []error) {
	for _, topic := range resp.Topics {
		for _, answer := range topic.Partitions {
			p := kafka.Partition{Topic: topic.Topic, Index: answer.Partition}
			if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
				errs = append(errs, fmt.Errorf("partition %v: %w", p, client.Refusal(err, "")))
			} else {
				into[p] = answer.Offset
			}
		}
	}
	return errs
}
