package api

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/observe/lag"
)

const firstDescribeShareOffsetsWithLag = 1

func (s *Server) describeShareGroupOffsets(c *call, req *kmsg.DescribeShareGroupOffsetsRequest) *kmsg.DescribeShareGroupOffsetsResponse {
	resp := kmsg.NewPtrDescribeShareGroupOffsetsResponse()
	ctx, cancel := context.WithTimeout(c.ctx, s.OffsetsTimeout)
	defer cancel()
	for _, ask := range withoutRepeatsBy(req.Groups, func(g kmsg.DescribeShareGroupOffsetsRequestGroup) string { return g.GroupID }) {
		g := kmsg.DescribeShareGroupOffsetsResponseGroup{GroupID: ask.GroupID}
		topics, err := s.shareTopicsAsked(c, ask)
		if err == nil {
			g.Topics = s.describeStarts(ctx, c, ask.GroupID, topics)
		}
		g.ErrorCode, g.ErrorMessage = errcode.Of(err), errcode.Message(err)
		resp.Groups = append(resp.Groups, g)
	}
	return resp
}

// shareTopicsAsked gives an id only to the topics that exist, and that the caller may describe.
func (s *Server) shareTopicsAsked(c *call, ask kmsg.DescribeShareGroupOffsetsRequestGroup) (topics []coordrecord.NamedPartitions, err error) {
	if err := c.authorizeGroup(kmsg.ACLOperationDescribe, ask.GroupID); err != nil {
		return nil, err
	}
	started, err := s.Groups.Started(ask.GroupID)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) { // which has no offsets, as a group that has yet to commit
		return nil, err
	}
	for _, t := range started {
		if ask.Topics == nil && s.Metadata.TopicByID(t.ID) != nil && c.SeesTopic(t.Name) {
			topics = append(topics, t)
		}
	}
	for _, t := range ask.Topics {
		named := coordrecord.NamedPartitions{Name: t.Topic, Partitions: t.Partitions}
		if known := s.Metadata.Topic(t.Topic); known != nil && c.SeesTopic(t.Topic) {
			named.ID = known.ID
		}
		topics = append(topics, named)
	}
	return topics, nil
}

func (s *Server) describeStarts(ctx context.Context, c *call, id string, topics []coordrecord.NamedPartitions,
) (described []kmsg.DescribeShareGroupOffsetsResponseGroupTopic) {
	var asked []kafka.PartitionID
	var named []kafka.Partition
	for _, t := range topics {
		for _, index := range t.Partitions {
			if p := (kafka.Partition{Topic: t.Name, Index: index}); t.ID.Known() && s.Metadata.Partition(p) != nil {
				asked, named = append(asked, kafka.PartitionID{Topic: t.ID, Index: index}), append(named, p)
			}
		}
	}
	summaries := s.ShareStates.Summaries(ctx, id, withoutRepeats(asked))
	var ends map[kafka.Partition]int64
	if c.Version >= firstDescribeShareOffsetsWithLag {
		ends = s.Lag.Ends(ctx, withoutRepeats(named))
	}
	for _, t := range topics {
		topic := kmsg.DescribeShareGroupOffsetsResponseGroupTopic{Topic: t.Name, TopicID: t.ID}
		denial := c.authorizeTopic(kmsg.ACLOperationDescribe, t.Name)
		for _, index := range t.Partitions {
			summary, found := summaries[kafka.PartitionID{Topic: t.ID, Index: index}]
			err := cmp.Or(denial, summary.Err)
			p := kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition{
				Partition: index, StartOffset: -1, Lag: lag.Unknown, ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err),
			}
			if found && err == nil {
				p.StartOffset, p.LeaderEpoch = summary.StartOffset, max(summary.LeaderEpoch, 0)
			}
			if end, measured := ends[kafka.Partition{Topic: t.Name, Index: index}]; measured && p.StartOffset >= 0 {
				p.Lag = max(0, end-p.StartOffset-int64(max(summary.DeliveryComplete, 0)))
			}
			topic.Partitions = append(topic.Partitions, p)
		}
		described = append(described, topic)
	}
	return described
}

// readableTopic returns a topic whose start offsets the caller may change.
func (s *Server) readableTopic(c *call, name string) (*metadata.Topic, error) {
	if err := c.authorizeTopic(kmsg.ACLOperationRead, name); err != nil {
		return nil, err
	}
	topic := s.Metadata.Topic(name)
	return topic, unless(topic != nil, kerr.UnknownTopicOrPartition)
}

func (s *Server) alterShareGroupOffsets(c *call, req *kmsg.AlterShareGroupOffsetsRequest) *kmsg.AlterShareGroupOffsetsResponse {
	resp := kmsg.NewPtrAlterShareGroupOffsetsResponse()
	if err := cmp.Or(c.authorizeGroup(kmsg.ACLOperationRead, req.GroupID), s.checkNewGroups()); err != nil {
		resp.ErrorCode = errcode.Of(err)
		return resp
	}
	starts := map[kafka.PartitionID]int64{}
	for _, t := range req.Topics {
		topic, refusal := s.readableTopic(c, t.Topic)
		answer := kmsg.AlterShareGroupOffsetsResponseTopic{Topic: t.Topic}
		if topic != nil {
			answer.TopicID = topic.ID
		}
		for _, p := range t.Partitions {
			err := cmp.Or(refusal, unless(topic.Partition(p.Partition) != nil, kerr.UnknownTopicOrPartition),
				unless(p.StartOffset >= 0, errNegativeStart))
			if err == nil {
				starts[kafka.PartitionID{Topic: topic.ID, Index: p.Partition}] = p.StartOffset
			}
			answer.Partitions = append(answer.Partitions, kmsg.AlterShareGroupOffsetsResponseTopicPartition{
				Partition: p.Partition, ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err),
			})
		}
		resp.Topics = append(resp.Topics, answer)
	}
	failures, err := s.Groups.AlterStarts(c.ctx, req.GroupID, starts)
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage, resp.Topics = errcode.Of(err), errcode.Message(err), nil
	}
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			p := &t.Partitions[i]
			if err := failures[kafka.PartitionID{Topic: t.TopicID, Index: p.Partition}]; err != nil {
				p.ErrorCode, p.ErrorMessage = errcode.Of(err), errcode.Message(err)
			}
		}
	}
	return resp
}

var errNegativeStart = errcode.New(kerr.InvalidRequest, "a start offset cannot be negative")

func (s *Server) deleteShareGroupOffsets(c *call, req *kmsg.DeleteShareGroupOffsetsRequest) *kmsg.DeleteShareGroupOffsetsResponse {
	resp := kmsg.NewPtrDeleteShareGroupOffsetsResponse()
	if err := c.authorizeGroup(kmsg.ACLOperationDelete, req.GroupID); err != nil {
		resp.ErrorCode = errcode.Of(err)
		return resp
	}
	var doomed []kafka.TopicID
	for _, t := range req.Topics {
		topic, err := s.readableTopic(c, t.Topic)
		answer := kmsg.DeleteShareGroupOffsetsResponseTopic{Topic: t.Topic, ErrorCode: errcode.Of(err)}
		if topic != nil {
			answer.TopicID, doomed = topic.ID, append(doomed, topic.ID)
		}
		resp.Topics = append(resp.Topics, answer)
	}
	failures, err := s.Groups.DeleteStarts(c.ctx, req.GroupID, doomed)
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage, resp.Topics = errcode.Of(err), errcode.Message(err), nil
	}
	for i := range resp.Topics {
		t := &resp.Topics[i]
		if err := failures[t.TopicID]; err != nil {
			t.ErrorCode, t.ErrorMessage = errcode.Of(err), errcode.Message(err)
		}
	}
	return resp
}
