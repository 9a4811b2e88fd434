package api

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// noReplicas is an empty list, where Java's admin client fails on null.
var noReplicas = []int32{}

// describeTopicPartitions answers with one page of partitions, in order of topic name and index (KIP-966).
func (s *Server) describeTopicPartitions(c *call, req *kmsg.DescribeTopicPartitionsRequest) *kmsg.DescribeTopicPartitionsResponse {
	resp := kmsg.NewPtrDescribeTopicPartitionsResponse()
	from := cmp.Or(req.Cursor, &kmsg.DescribeTopicPartitionsRequestCursor{})
	names, listing := s.pagedTopics(req), len(req.Topics) == 0
	first, found := slices.BinarySearch(names, from.Topic)
	if from.Partition < 0 || req.Cursor != nil && !listing && !found {
		for _, ask := range req.Topics {
			resp.Topics = append(resp.Topics, refusedPageTopic(ask.Topic, kerr.InvalidRequest))
		}
		return resp
	}
	names = names[first:]
	var denied []kmsg.DescribeTopicPartitionsResponseTopic
	if !listing {
		names = slices.DeleteFunc(names, func(name string) bool {
			denial := c.authorizeTopic(kmsg.ACLOperationDescribe, name)
			if denial != nil {
				denied = append(denied, refusedPageTopic(name, denial))
			}
			return denial != nil
		})
	}
	s.fillPage(c, resp, names, from, s.pageSize(req), listing)
	resp.Topics = append(resp.Topics, denied...)
	return resp
}

// fillPage adds topics until it has no room for partitions. A listing passes over those that the caller may not see.
func (s *Server) fillPage(c *call, resp *kmsg.DescribeTopicPartitionsResponse, names []string,
	from *kmsg.DescribeTopicPartitionsRequestCursor, room int, listing bool,
) {
	for _, name := range names {
		topic := s.Metadata.Topic(name)
		if listing && (topic == nil || !c.permits(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, name)) {
			continue // before the cursor can give its name away
		}
		if room == 0 {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name}
			return
		}
		var start int32
		if name == from.Topic {
			start = from.Partition
		}
		partitions := partitionsFrom(topic, start)
		resp.Topics = append(resp.Topics, s.pageTopic(c, name, topic, partitions[:min(room, len(partitions))]))
		if len(partitions) > room {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: partitions[room].Index}
			return
		}
		room -= len(partitions)
	}
}

func (s *Server) pageSize(req *kmsg.DescribeTopicPartitionsRequest) int {
	return max(1, min(int(req.ResponsePartitionLimit), s.MaxPagePartitions))
}

// pagedTopics returns the names in a request, or all if it has none, in order and each once.
func (s *Server) pagedTopics(req *kmsg.DescribeTopicPartitionsRequest) (names []string) {
	if len(req.Topics) == 0 {
		for _, topic := range s.Metadata.Topics() {
			names = append(names, topic.Name)
		}
		return names
	}
	for _, ask := range req.Topics {
		names = append(names, ask.Topic)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func partitionsFrom(topic *metadata.Topic, index int32) []*metadata.Partition {
	if topic == nil {
		return nil
	}
	first, _ := slices.BinarySearchFunc(topic.Partitions, index, func(p *metadata.Partition, index int32) int {
		return cmp.Compare(p.Index, index)
	})
	return topic.Partitions[first:]
}

func refusedPageTopic(name string, err error) kmsg.DescribeTopicPartitionsResponseTopic {
	out := kmsg.NewDescribeTopicPartitionsResponseTopic()
	out.Topic, out.ErrorCode = &name, errcode.Of(err)
	return out
}

// pageTopic describes some partitions of a topic, which is nil if none has the name.
func (s *Server) pageTopic(c *call, name string, topic *metadata.Topic, partitions []*metadata.Partition,
) kmsg.DescribeTopicPartitionsResponseTopic {
	out := kmsg.DescribeTopicPartitionsResponseTopic{
		Topic: &name, IsInternal: metadata.IsInternal(name),
		AuthorizedOperations: c.authorizedOperations(topicOperations, kmsg.ACLResourceTypeTopic, name),
		Partitions:           make([]kmsg.DescribeTopicPartitionsResponseTopicPartition, len(partitions)),
	}
	switch {
	case topic != nil:
		out.TopicID = topic.ID
	case kafka.CheckTopic(name) != nil:
		out.ErrorCode = kerr.InvalidTopicException.Code
	default:
		out.ErrorCode = kerr.UnknownTopicOrPartition.Code
	}
	for i, p := range partitions {
		leader := p.Leader
		if _, reachable := s.Metadata.Broker(leader).Endpoint(c.listener); !reachable {
			leader = metadata.NoBroker
		}
		out.Partitions[i] = kmsg.DescribeTopicPartitionsResponseTopicPartition{
			Partition: p.Index, LeaderID: leader, LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas, ISR: p.ISR, OfflineReplicas: p.Offline,
			EligibleLeaderReplicas: noReplicas, LastKnownELR: noReplicas, // which only the controller knows
		}
	}
	return out
}
