//go:build integration

package swap

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type isolation struct {
	level kgo.IsolationLevel
	wire  int8
	// end lists the offsets at which a consumer has to stop.
	end func(*kadm.Client, context.Context, ...string) (kadm.ListedOffsets, error)
}

var (
	uncommitted = isolation{kgo.ReadUncommitted(), 0, (*kadm.Client).ListEndOffsets}
	committed   = isolation{kgo.ReadCommitted(), 1, (*kadm.Client).ListCommittedOffsets}
)

// readPartition returns all that a consumer can get now. Unlike a consumer, it knows when markers and gaps end a log.
func readPartition(ctx context.Context, client *kgo.Client, topic string, partition int32, as isolation) (records []*kgo.Record, err error) {
	admin := kadm.NewClient(client)
	topics, topicsErr := admin.ListTopics(ctx, topic)
	starts, startsErr := admin.ListStartOffsets(ctx, topic)
	ends, endsErr := as.end(admin, ctx, topic)
	if err := errors.Join(topicsErr, startsErr, endsErr, topics.Error(), starts.Error(), ends.Error()); err != nil {
		return nil, err
	}
	leader := client.Broker(int(topics[topic].Partitions[partition].Leader))
	for offset, end := starts[topic][partition].Offset, ends[topic][partition].Offset; offset < end; {
		req, position := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
		position.Partition, position.FetchOffset, position.PartitionMaxBytes = partition, offset, 1<<20
		req.IsolationLevel = as.wire
		req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, TopicID: topics[topic].ID, Partitions: []kmsg.FetchRequestTopicPartition{position}}}
		resp, err := req.RequestWith(ctx, leader)
		if err == nil {
			err = kerr.ErrorForCode(resp.ErrorCode)
		}
		if err != nil {
			return nil, err
		}
		got, next := kgo.ProcessFetchPartition(
			kgo.ProcessFetchPartitionOpts{Topic: topic, Partition: partition, Offset: offset, IsolationLevel: as.level},
			&resp.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
		if got.Err != nil || next <= offset {
			return nil, errors.Join(got.Err, fmt.Errorf("%s-%d cannot be read from %d to %d", topic, partition, offset, end))
		}
		records, offset = append(records, got.Records...), next
	}
	return records, nil
}

func valuesOf(records []*kgo.Record) (values []string) {
	for _, record := range records {
		values = append(values, string(record.Value))
	}
	return values
}
