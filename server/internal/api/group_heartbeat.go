package api

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/modern"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/late"
)

// firstConsumerHeartbeatWithOwnID has the client choose its member id.
const firstConsumerHeartbeatWithOwnID = 1

func (s *Server) consumerGroupHeartbeat(c *call, req *kmsg.ConsumerGroupHeartbeatRequest) *kmsg.ConsumerGroupHeartbeatResponse {
	beat := modern.Heartbeat{
		Kind: modern.Consumer, Caller: classic.Caller{MemberID: req.MemberID, InstanceID: req.InstanceID}, Epoch: req.MemberEpoch,
		RackID: req.RackID, RebalanceTimeoutMs: req.RebalanceTimeoutMillis,
		Topics: req.SubscribedTopicNames, Regex: req.SubscribedTopicRegex, Assignor: req.ServerAssignor,
	}
	if beat.MemberID == "" && beat.Joins() && req.Version < firstConsumerHeartbeatWithOwnID {
		beat.MemberID = kafka.NewID()
	}
	if req.Topics != nil {
		beat.Owned = []kafka.PartitionID{}
	}
	for _, topic := range req.Topics {
		for _, index := range topic.Partitions {
			beat.Owned = append(beat.Owned, kafka.PartitionID{Topic: topic.TopicID, Index: index})
		}
	}
	resp := kmsg.NewPtrConsumerGroupHeartbeatResponse()
	standing, err := s.beat(c, req.Group, &beat)
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = errcode.Of(err), errcode.Message(err)
		return resp
	}
	resp.MemberID, resp.MemberEpoch = &beat.MemberID, standing.Epoch
	resp.HeartbeatIntervalMillis = int32(standing.Interval / time.Millisecond)
	if standing.Tell {
		resp.Assignment = &kmsg.ConsumerGroupHeartbeatResponseAssignment{}
		for _, t := range modern.ByTopic(standing.Assignment) {
			resp.Assignment.Topics = append(resp.Assignment.Topics,
				kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: t.ID, Partitions: t.Partitions})
		}
	}
	return resp
}

func (s *Server) shareGroupHeartbeat(c *call, req *kmsg.ShareGroupHeartbeatRequest) *kmsg.ShareGroupHeartbeatResponse {
	beat := modern.Heartbeat{
		Kind: modern.Share, Caller: classic.Caller{MemberID: req.MemberID}, Epoch: req.MemberEpoch,
		RackID: req.RackID, RebalanceTimeoutMs: -1, Topics: req.SubscribedTopicNames,
	}
	resp := kmsg.NewPtrShareGroupHeartbeatResponse()
	standing, err := s.beat(c, req.GroupID, &beat)
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = errcode.Of(err), errcode.Message(err)
		return resp
	}
	resp.MemberID, resp.MemberEpoch = &req.MemberID, standing.Epoch
	resp.HeartbeatIntervalMillis = int32(standing.Interval / time.Millisecond)
	if standing.Tell {
		resp.Assignment = &kmsg.ShareGroupHeartbeatResponseAssignment{}
		for _, t := range modern.ByTopic(standing.Assignment) {
			resp.Assignment.TopicPartitions = append(resp.Assignment.TopicPartitions,
				kmsg.ShareGroupHeartbeatResponseAssignmentTopicPartition{TopicID: t.ID, Partitions: t.Partitions})
		}
	}
	return resp
}

func (s *Server) beat(c *call, id string, beat *modern.Heartbeat) (modern.Standing, error) {
	denial := c.authorizeGroup(kmsg.ACLOperationRead, id)
	for _, topic := range beat.Topics {
		denial = c.authorizeTopicUnless(denial, kmsg.ACLOperationDescribe, topic)
	}
	if denial == nil && beat.Joins() {
		denial = s.checkNewGroups()
	}
	if denial != nil {
		return modern.Standing{}, denial
	}
	beat.ClientID, beat.ClientHost = c.ClientID, c.clientHost()
	return s.Groups.Beat(c.ctx, id, beat, c)
}

// clientHost is the caller's address as Java prints one.
func (c *call) clientHost() string { return "/" + c.peer.Addr().Unmap().String() }

// Origin returns the connection that the request came on.
func (c *call) Origin() late.Conn { return c.origin }

// ReserveMatching waits for the memory to compile a regular expression.
func (c *call) ReserveMatching(regex string) error {
	return c.reserveLater(kafka.PatternBytes(regex), 0)
}

// SeesTopic reports whether the caller may describe a topic, and logs nothing.
func (c *call) SeesTopic(name string) bool {
	return c.permits(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, name)
}
