package share

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
)

// Each partition gets a topic entry of its own. That costs a few bytes, and a reader takes it like any other list.

// encodeRequests returns the message for requests of one action and one group.
func encodeRequests(requests []Request) kmsg.Request {
	message := kmsg.Key(requests[0].Action).Request()
	message.SetVersion(message.MaxVersion())
	for _, r := range requests {
		topic, index := r.Partition.Topic, r.Partition.Index
		switch m := message.(type) {
		case *kmsg.InitializeShareGroupStateRequest:
			m.GroupID, m.Topics = r.Group, append(m.Topics, kmsg.InitializeShareGroupStateRequestTopic{
				TopicID: topic, Partitions: []kmsg.InitializeShareGroupStateRequestTopicPartition{{
					Partition: index, StateEpoch: r.StateEpoch, StartOffset: r.Start,
				}},
			})
		case *kmsg.ReadShareGroupStateRequest:
			m.GroupID, m.Topics = r.Group, append(m.Topics, kmsg.ReadShareGroupStateRequestTopic{
				TopicID: topic, Partitions: []kmsg.ReadShareGroupStateRequestTopicPartition{{
					Partition: index, LeaderEpoch: r.LeaderEpoch, UnknownTags: conditionsOf(r),
				}},
			})
		case *kmsg.WriteShareGroupStateRequest:
			m.GroupID, m.Topics = r.Group, append(m.Topics, kmsg.WriteShareGroupStateRequestTopic{
				TopicID: topic, Partitions: []kmsg.WriteShareGroupStateRequestTopicPartition{{
					Partition: index, StateEpoch: r.StateEpoch, LeaderEpoch: r.LeaderEpoch, StartOffset: r.Start,
					DeliveryCompleteCount: Unset, StateBatches: toBatches[writtenBatch](r.Ranges),
				}},
			})
		case *kmsg.DeleteShareGroupStateRequest:
			m.GroupID, m.Topics = r.Group, append(m.Topics, kmsg.DeleteShareGroupStateRequestTopic{
				TopicID: topic, Partitions: []kmsg.DeleteShareGroupStateRequestTopicPartition{{
					Partition: index, UnknownTags: conditionsOf(r),
				}},
			})
		case *kmsg.ReadShareGroupStateSummaryRequest:
			m.GroupID, m.Topics = r.Group, append(m.Topics, kmsg.ReadShareGroupStateSummaryRequestTopic{
				TopicID: topic, Partitions: []kmsg.ReadShareGroupStateSummaryRequestTopicPartition{{
					Partition: index, LeaderEpoch: Unset,
				}},
			})
		}
	}
	return message
}

// decodeRequests returns nothing for a message that is not a share coordinator's.
func decodeRequests(message kmsg.Request) (requests []Request) {
	add := func(group string, topic kafka.TopicID, index int32, r Request) {
		r.Action, r.Key = Action(message.Key()), Key{Group: group, Partition: kafka.PartitionID{Topic: topic, Index: index}}
		requests = append(requests, r)
	}
	switch m := message.(type) {
	case *kmsg.InitializeShareGroupStateRequest:
		for _, t := range m.Topics {
			for _, p := range t.Partitions {
				add(m.GroupID, t.TopicID, p.Partition, Request{StateEpoch: p.StateEpoch, Start: p.StartOffset})
			}
		}
	case *kmsg.ReadShareGroupStateRequest:
		for _, t := range m.Topics {
			for _, p := range t.Partitions {
				add(m.GroupID, t.TopicID, p.Partition, withConditions(Request{LeaderEpoch: p.LeaderEpoch}, &p.UnknownTags))
			}
		}
	case *kmsg.WriteShareGroupStateRequest:
		for _, t := range m.Topics {
			for _, p := range t.Partitions {
				add(m.GroupID, t.TopicID, p.Partition, Request{
					StateEpoch: p.StateEpoch, LeaderEpoch: p.LeaderEpoch, Start: p.StartOffset, Ranges: toRanges(p.StateBatches),
				})
			}
		}
	case *kmsg.DeleteShareGroupStateRequest:
		for _, t := range m.Topics {
			for _, p := range t.Partitions {
				add(m.GroupID, t.TopicID, p.Partition, withConditions(Request{}, &p.UnknownTags))
			}
		}
	case *kmsg.ReadShareGroupStateSummaryRequest:
		for _, t := range m.Topics {
			for _, p := range t.Partitions {
				add(m.GroupID, t.TopicID, p.Partition, Request{})
			}
		}
	}
	return requests
}

// conditionsTag is a field of a partition in a Read or a Delete, for what Kafka's lack: the state epoch, and then any Cut.
const conditionsTag = 0x4d52 // "MR", far above the tags that Kafka gives out

func conditionsOf(r Request) (tags kmsg.Tags) {
	field := kbin.AppendInt32(nil, r.StateEpoch)
	if r.Cut != nil {
		field = kbin.AppendInt64(kbin.AppendInt32(field, r.Cut.LeaderEpoch), r.Cut.End)
	}
	tags.Set(conditionsTag, field)
	return tags
}

func withConditions(r Request, tags *kmsg.Tags) Request {
	tags.Each(func(tag uint32, field []byte) {
		if in := (kbin.Reader{Src: field}); tag == conditionsTag {
			r.StateEpoch = in.Int32()
			if cut := (Cut{LeaderEpoch: in.Int32(), End: in.Int64()}); in.Ok() {
				r.Cut = &cut
			}
		}
	})
	return r
}

type (
	readBatch    = kmsg.ReadShareGroupStateResponseTopicPartitionStateBatch
	writtenBatch = kmsg.WriteShareGroupStateRequestTopicPartitionStateBatch
)

func toBatches[Batch readBatch | writtenBatch](ranges []Range) []Batch {
	batches := make([]Batch, len(ranges))
	for i, r := range ranges {
		batches[i] = Batch(readBatch{FirstOffset: r.First, LastOffset: r.Last, DeliveryState: int8(r.State), DeliveryCount: r.Deliveries})
	}
	return batches
}

func toRanges[Batch readBatch | writtenBatch](batches []Batch) []Range {
	ranges := make([]Range, len(batches))
	for i := range batches {
		b := readBatch(batches[i])
		ranges[i] = Range{First: b.FirstOffset, Last: b.LastOffset, State: coordrecord.DeliveryState(b.DeliveryState), Deliveries: b.DeliveryCount}
	}
	return ranges
}
