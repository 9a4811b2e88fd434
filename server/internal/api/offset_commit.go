package api

import (
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/offsets"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// brokersChoice is the commit time and the retention of a client that sets none, or cannot.
const brokersChoice = -1

const (
	firstOffsetCommitWithMemberEpoch = 9
	firstOffsetCommitByTopicID       = 10
)

func (s *Server) offsetCommit(c *call, req *kmsg.OffsetCommitRequest) *kmsg.OffsetCommitResponse {
	commit := group.Commit{
		Conn: c.origin, ClientID: c.ClientID,
		Group: req.Group, Caller: classic.Caller{MemberID: req.MemberID, InstanceID: req.InstanceID}, Generation: req.Generation,
		Outdated: req.Version < firstOffsetCommitWithMemberEpoch, OfKafka4: req.Version >= firstOffsetCommitByTopicID,
	}
	nowMs := time.Now().UnixMilli()
	groupDenial := c.authorizeGroup(kmsg.ACLOperationRead, req.Group)
	for _, topic := range req.Topics {
		name, refusal := topic.Topic, groupDenial
		if refusal == nil && req.Version >= firstOffsetCommitByTopicID {
			name, refusal = s.nameForCommit(topic.TopicID)
		}
		refusal = c.authorizeTopicUnless(refusal, kmsg.ACLOperationRead, name)
		for _, p := range topic.Partitions {
			offset := coordrecord.Offset{
				Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: textOf(p.Metadata), CommitTimeMs: nowMs,
				TopicID: topic.TopicID, // by which the coordinator notices if the name has passed to another topic since
			}
			if p.Timestamp != brokersChoice {
				offset.CommitTimeMs = p.Timestamp
			}
			if req.RetentionTimeMillis != brokersChoice {
				offset.ExpireTimeMs = offsets.ExpireTime(nowMs, req.RetentionTimeMillis)
			}
			commit.Offsets = append(commit.Offsets, group.Offset{
				Partition: kafka.Partition{Topic: name, Index: p.Partition}, Offset: offset, Err: refusal,
			})
		}
	}
	if req.Version == 0 {
		s.Groups.CommitToStore(c.ctx, req.Group, commit.Offsets)
	} else {
		s.Groups.Commit(c.ctx, commit)
	}

	resp := kmsg.NewPtrOffsetCommitResponse()
	outcomes := commit.Offsets
	for _, topic := range req.Topics {
		answers := make([]kmsg.OffsetCommitResponseTopicPartition, len(topic.Partitions))
		for i := range answers {
			answers[i].Partition, answers[i].ErrorCode = outcomes[i].Partition.Index, errcode.Of(outcomes[i].Err)
		}
		resp.Topics = append(resp.Topics, kmsg.OffsetCommitResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: answers})
		outcomes = outcomes[len(answers):]
	}
	return resp
}

// nameForCommit returns the name of the topic with an id, or what its offsets are refused with.
func (s *Server) nameForCommit(id kafka.TopicID) (string, error) {
	switch topic := s.Metadata.TopicByID(id); {
	case topic != nil:
		return topic.Name, nil
	case s.Metadata.Blank():
		return "", kerr.NotCoordinator
	default:
		return "", kerr.UnknownTopicID
	}
}
