package share

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// Answer serves a request with one of the keys 83 to 87.
func (c *Coordinator) Answer(ctx context.Context, message kmsg.Request) kmsg.Response {
	requests := decodeRequests(message)
	return encodeResults(message, requests, sendAll(ctx, c.opts.WriteTimeout, requests, c.send))
}

// Refuse answers such a request with err for each partition.
func Refuse(message kmsg.Request, err error) kmsg.Response {
	requests := decodeRequests(message)
	return encodeResults(message, requests, slices.Repeat([]Result{failure(err)}, len(requests)))
}

// lastOf returns the last of a list, after adding one if that is asked for.
func lastOf[T any](list *[]T, add bool) *T {
	if add {
		*list = append(*list, *new(T))
	}
	return &(*list)[len(*list)-1]
}

func encodeResults(message kmsg.Request, requests []Request, results []Result) kmsg.Response {
	response := message.ResponseKind()
	for i, r := range results {
		p, code, text := requests[i].Partition, errcode.Of(r.Err), errcode.Message(r.Err)
		newTopic := i == 0 || requests[i-1].Partition.Topic != p.Topic
		switch m := response.(type) {
		case *kmsg.InitializeShareGroupStateResponse:
			t := lastOf(&m.Topics, newTopic)
			t.TopicID, t.Partitions = p.Topic, append(t.Partitions, kmsg.InitializeShareGroupStateResponseTopicPartition{
				Partition: p.Index, ErrorCode: code, ErrorMessage: text,
			})
		case *kmsg.ReadShareGroupStateResponse:
			t := lastOf(&m.Topics, newTopic)
			t.TopicID, t.Partitions = p.Topic, append(t.Partitions, kmsg.ReadShareGroupStateResponseTopicPartition{
				Partition: p.Index, ErrorCode: code, ErrorMessage: text,
				StateEpoch: r.StateEpoch, StartOffset: r.StartOffset, StateBatches: toBatches[readBatch](r.Ranges),
			})
		case *kmsg.WriteShareGroupStateResponse:
			t := lastOf(&m.Topics, newTopic)
			t.TopicID, t.Partitions = p.Topic, append(t.Partitions, kmsg.WriteShareGroupStateResponseTopicPartition{
				Partition: p.Index, ErrorCode: code, ErrorMessage: text,
			})
		case *kmsg.DeleteShareGroupStateResponse:
			t := lastOf(&m.Topics, newTopic)
			t.TopicID, t.Partitions = p.Topic, append(t.Partitions, kmsg.DeleteShareGroupStateResponseTopicPartition{
				Partition: p.Index, ErrorCode: code, ErrorMessage: text,
			})
		case *kmsg.ReadShareGroupStateSummaryResponse:
			t := lastOf(&m.Topics, newTopic)
			t.TopicID, t.Partitions = p.Topic, append(t.Partitions, kmsg.ReadShareGroupStateSummaryResponseTopicPartition{
				Partition: p.Index, ErrorCode: code, ErrorMessage: text,
				StateEpoch: r.StateEpoch, LeaderEpoch: r.LeaderEpoch, StartOffset: r.StartOffset, DeliveryCompleteCount: r.DeliveryComplete,
			})
		}
	}
	return response
}

func decodeResults(response kmsg.Response) map[kafka.PartitionID]Result {
	results := map[kafka.PartitionID]Result{}
	add := func(topic kafka.TopicID, index int32, code int16, r Result) {
		if code != 0 {
			r = failure(kerr.ErrorForCode(code))
		}
		results[kafka.PartitionID{Topic: topic, Index: index}] = r
	}
	switch m := response.(type) {
	case *kmsg.InitializeShareGroupStateResponse:
		for _, t := range m.Topics {
			for _, p := range t.Partitions {
				add(t.TopicID, p.Partition, p.ErrorCode, Result{})
			}
		}
	case *kmsg.ReadShareGroupStateResponse:
		for _, t := range m.Topics {
			for _, p := range t.Partitions {
				add(t.TopicID, p.Partition, p.ErrorCode, Result{Summary{StartOffset: p.StartOffset, StateEpoch: p.StateEpoch}, toRanges(p.StateBatches)})
			}
		}
	case *kmsg.WriteShareGroupStateResponse:
		for _, t := range m.Topics {
			for _, p := range t.Partitions {
				add(t.TopicID, p.Partition, p.ErrorCode, Result{})
			}
		}
	case *kmsg.DeleteShareGroupStateResponse:
		for _, t := range m.Topics {
			for _, p := range t.Partitions {
				add(t.TopicID, p.Partition, p.ErrorCode, Result{})
			}
		}
	case *kmsg.ReadShareGroupStateSummaryResponse:
		for _, t := range m.Topics {
			for _, p := range t.Partitions {
				add(t.TopicID, p.Partition, p.ErrorCode, Result{Summary: Summary{
					StartOffset: p.StartOffset, LeaderEpoch: p.LeaderEpoch, StateEpoch: p.StateEpoch, DeliveryComplete: p.DeliveryCompleteCount,
				}})
			}
		}
	}
	return results
}
