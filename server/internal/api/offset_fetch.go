package api

import (
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/coordinator/group"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

const (
	firstOffsetFetchWithGroupError = 2
	firstOffsetFetchWithMember     = 9
	firstOffsetFetchBatched        = 8
	firstOffsetFetchByTopicID      = 10
)

func (s *Server) offsetFetch(c *call, req *kmsg.OffsetFetchRequest) *kmsg.OffsetFetchResponse {
	resp := kmsg.NewPtrOffsetFetchResponse()
	roll := s.Replicas.NewRollCall(s.rollCallLimit(c))
	defer func() { c.stopwatch.discount(roll.Waited()) }()
	if req.Version >= firstOffsetFetchBatched {
		for _, ask := range withoutRepeatsBy(req.Groups, func(g kmsg.OffsetFetchRequestGroup) string { return g.Group }) {
			resp.Groups = append(resp.Groups, s.fetchGroupOffsets(c, roll, ask, req.RequireStable))
		}
		return resp
	}
	ask := kmsg.OffsetFetchRequestGroup{Group: req.Group}
	if req.Topics != nil {
		ask.Topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(req.Topics))
	}
	for i, topic := range req.Topics {
		ask.Topics[i].Topic, ask.Topics[i].Partitions = topic.Topic, topic.Partitions
	}
	answer := s.fetchGroupOffsets(c, roll, ask, req.RequireStable)
	resp.ErrorCode = answer.ErrorCode
	for _, topic := range answer.Topics {
		partitions := make([]kmsg.OffsetFetchResponseTopicPartition, len(topic.Partitions))
		for i, p := range topic.Partitions {
			partitions[i] = kmsg.OffsetFetchResponseTopicPartition(p)
		}
		resp.Topics = append(resp.Topics, kmsg.OffsetFetchResponseTopic{Topic: topic.Topic, Partitions: partitions})
	}
	return resp
}

// rollCallLimit is short for a request so large that others may be waiting for its memory.
func (s *Server) rollCallLimit(c *call) time.Duration {
	limit := s.OffsetsTimeout
	if c.conn != nil && c.conn.Reserved() {
		return min(limit, reservedWaitMs*time.Millisecond)
	}
	return limit
}

func (s *Server) fetchGroupOffsets(c *call, roll *replica.RollCall, ask kmsg.OffsetFetchRequestGroup, requireStable bool,
) kmsg.OffsetFetchResponseGroup {
	var asked askedByID
	if c.Version >= firstOffsetFetchByTopicID {
		if s.Metadata.Blank() { // every id would seem unknown
			return kmsg.OffsetFetchResponseGroup{Group: ask.Group, ErrorCode: kerr.NotCoordinator.Code}
		}
		ask.Topics, asked = s.nameTopics(ask.Topics)
	}
	var partitions []kafka.Partition // nil asks for all
	if ask.Topics != nil {
		partitions = []kafka.Partition{}
	}
	for _, topic := range ask.Topics {
		for _, index := range topic.Partitions {
			partitions = append(partitions, kafka.Partition{Topic: topic.Topic, Index: index})
		}
	}
	partitions = withoutRepeats(partitions)
	offsets, err := s.visibleOffsets(c, roll, ask, partitions, requireStable)
	if err != nil && c.Version < firstOffsetFetchWithGroupError {
		for _, p := range partitions {
			offsets = append(offsets, group.NoOffset(p, err))
		}
	}
	if err == nil && c.Version >= firstOffsetFetchByTopicID {
		if partitions == nil {
			offsets = s.identifyListed(offsets)
		} else {
			offsets = asked.identify(offsets)
		}
	}
	return kmsg.OffsetFetchResponseGroup{
		Group: ask.Group, ErrorCode: errcode.Of(err), Topics: offsetsByTopic(offsets, c.Version >= firstOffsetFetchByTopicID),
	}
}

// offsetsByTopic gathers neighbours of the same topic.
func offsetsByTopic(offsets []group.Offset, byID bool) (topics []kmsg.OffsetFetchResponseGroupTopic) {
	for i := range offsets {
		o := &offsets[i]
		if i == 0 || o.Partition.Topic != offsets[i-1].Partition.Topic || byID && o.TopicID != offsets[i-1].TopicID {
			topics = append(topics, kmsg.OffsetFetchResponseGroupTopic{Topic: o.Partition.Topic, TopicID: o.TopicID})
		}
		topic := &topics[len(topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{
			Partition: o.Partition.Index, Offset: o.Offset.Offset, LeaderEpoch: o.LeaderEpoch,
			Metadata: &o.Metadata, ErrorCode: errcode.Of(o.Err),
		})
	}
	return topics
}

// visibleOffsets refuses the topics that were asked for without the right, and leaves them out of a listing.
func (s *Server) visibleOffsets(c *call, roll *replica.RollCall, ask kmsg.OffsetFetchRequestGroup, partitions []kafka.Partition,
	requireStable bool,
) (offsets []group.Offset, err error) {
	id := ask.Group
	if err := c.authorizeGroup(kmsg.ACLOperationDescribe, id); err != nil {
		return nil, err
	}
	if c.Version >= firstOffsetFetchWithMember && (textOf(ask.MemberID) != "" || ask.MemberEpoch >= 0) {
		if err := s.Groups.AllowFetch(id, textOf(ask.MemberID), ask.MemberEpoch); err != nil {
			return nil, err
		}
	}
	if c.Version == 0 {
		offsets = s.Groups.FetchFromStore(c.ctx, id, partitions)
	} else {
		offsets, err = s.Groups.FetchConfirmed(c.ctx, roll, id, partitions, requireStable)
	}
	if partitions == nil {
		return slices.DeleteFunc(offsets, func(o group.Offset) bool {
			return !c.SeesTopic(o.Partition.Topic)
		}), err
	}
	for i := range offsets {
		if denial := c.authorizeTopic(kmsg.ACLOperationDescribe, offsets[i].Partition.Topic); denial != nil {
			offsets[i] = group.NoOffset(offsets[i].Partition, denial)
		}
	}
	return offsets, err
}
