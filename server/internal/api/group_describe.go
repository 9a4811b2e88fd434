package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/modern"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// The protocols of a consumer group's members.
const (
	classicMember = iota
	consumerMember
)

func (s *Server) consumerGroupDescribe(c *call, req *kmsg.ConsumerGroupDescribeRequest) *kmsg.ConsumerGroupDescribeResponse {
	resp := kmsg.NewPtrConsumerGroupDescribeResponse()
	for _, id := range withoutRepeats(req.Groups) {
		d, err := s.groupDetails(c, id, modern.Consumer)
		g := kmsg.NewConsumerGroupDescribeResponseGroup()
		g.Group, g.ErrorCode, g.ErrorMessage = id, errcode.Of(err), errcode.Message(err)
		g.State, g.Epoch, g.AssignmentEpoch, g.AssignorName = string(d.State), d.Epoch, d.TargetEpoch, d.Assignor
		if req.IncludeAuthorizedOperations && err == nil {
			g.AuthorizedOperations = c.authorizedOperations(modernGroupOperations, kmsg.ACLResourceTypeGroup, id)
		}
		for _, m := range d.Members {
			member := kmsg.ConsumerGroupDescribeResponseGroupMember{
				MemberID: m.ID, InstanceID: m.InstanceID, RackID: m.RackID, MemberEpoch: m.Epoch, MemberType: consumerMember,
				ClientID: m.ClientID, ClientHost: m.ClientHost, SubscribedTopics: m.Topics, SubscribedTopicRegex: new(textOf(m.Regex)),
				Assignment: assignmentOf(m.Assigned), TargetAssignment: assignmentOf(m.Target),
			}
			if m.Classic != nil {
				member.MemberType = classicMember
			}
			g.Members = append(g.Members, member)
		}
		resp.Groups = append(resp.Groups, g)
	}
	return resp
}

func assignmentOf(topics []coordrecord.NamedPartitions) (a kmsg.Assignment) {
	for _, t := range topics {
		a.TopicPartitions = append(a.TopicPartitions, kmsg.AssignmentTopicPartition{TopicID: t.ID, Topic: t.Name, Partitions: t.Partitions})
	}
	return a
}

func (s *Server) shareGroupDescribe(c *call, req *kmsg.ShareGroupDescribeRequest) *kmsg.ShareGroupDescribeResponse {
	resp := kmsg.NewPtrShareGroupDescribeResponse()
	for _, id := range withoutRepeats(req.GroupIDs) {
		d, err := s.groupDetails(c, id, modern.Share)
		g := kmsg.NewShareGroupDescribeResponseGroup()
		g.GroupID, g.ErrorCode, g.ErrorMessage = id, errcode.Of(err), errcode.Message(err)
		g.GroupState, g.GroupEpoch, g.AssignmentEpoch, g.Assignor = string(d.State), d.Epoch, d.TargetEpoch, d.Assignor
		if req.IncludeAuthorizedOperations && err == nil {
			g.AuthorizedOperations = c.authorizedOperations(modernGroupOperations, kmsg.ACLResourceTypeGroup, id)
		}
		for _, m := range d.Members {
			member := kmsg.ShareGroupDescribeResponseGroupMember{
				MemberID: m.ID, RackID: m.RackID, MemberEpoch: m.Epoch, ClientID: m.ClientID, ClientHost: m.ClientHost, SubscribedTopicNames: m.Topics,
			}
			for _, t := range assignmentOf(m.Assigned).TopicPartitions {
				member.Assignment.TopicPartitions = append(member.Assignment.TopicPartitions,
					kmsg.ShareGroupDescribeResponseGroupMemberAssignmentTopicPartition(t))
			}
			g.Members = append(g.Members, member)
		}
		resp.Groups = append(resp.Groups, g)
	}
	return resp
}

// groupDetails refuses a group that reads a topic which the caller may not know of.
func (s *Server) groupDetails(c *call, id string, kind modern.Kind) (modern.Details, error) {
	if err := c.authorizeGroup(kmsg.ACLOperationDescribe, id); err != nil {
		return modern.Details{}, err
	}
	d, err := s.Groups.Details(id, kind)
	hidden := func(t coordrecord.NamedPartitions) bool { return !c.SeesTopic(t.Name) }
	for _, m := range d.Members {
		if slices.ContainsFunc(m.Assigned, hidden) || slices.ContainsFunc(m.Target, hidden) {
			return modern.Details{}, errcode.New(kerr.TopicAuthorizationFailed, "the group reads a topic that the client may not describe")
		}
	}
	return d, err
}
