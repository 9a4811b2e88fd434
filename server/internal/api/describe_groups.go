package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/coordinator/group"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

const firstDescribeGroupsWithNotFound = 6

func (s *Server) describeGroups(c *call, req *kmsg.DescribeGroupsRequest) *kmsg.DescribeGroupsResponse {
	resp := kmsg.NewPtrDescribeGroupsResponse()
	for _, id := range withoutRepeats(req.Groups) {
		g := kmsg.NewDescribeGroupsResponseGroup()
		if err := c.authorizeGroup(kmsg.ACLOperationDescribe, id); err != nil {
			g.Group, g.ErrorCode = id, errcode.Of(err)
			resp.Groups = append(resp.Groups, g)
			continue
		}
		d, err := s.Groups.Describe(id)
		if err == nil && d.Type != group.Classic { // clients tell by this which request to use
			if req.Version >= firstDescribeGroupsWithNotFound {
				err = group.NotOfType(group.Classic, d.Type)
			}
			d.Description = classic.Description{State: classic.Dead}
		}
		g.ErrorMessage = errcode.Message(err)
		g.Group, g.ErrorCode, g.State, g.ProtocolType, g.Protocol = id, errcode.Of(err), string(d.State), d.ProtocolType, d.Protocol
		if req.IncludeAuthorizedOperations && err == nil {
			operations := int32(groupOperations)
			if req.Version >= firstDescribeGroupsWithNotFound {
				operations = modernGroupOperations
			}
			g.AuthorizedOperations = c.authorizedOperations(operations, kmsg.ACLResourceTypeGroup, id)
		}
		for _, m := range d.Members {
			g.Members = append(g.Members, kmsg.DescribeGroupsResponseGroupMember{
				MemberID: m.MemberID, InstanceID: m.InstanceID, ClientID: m.ClientID, ClientHost: m.ClientHost,
				ProtocolMetadata: m.Metadata, MemberAssignment: m.Assignment,
			})
		}
		resp.Groups = append(resp.Groups, g)
	}
	return resp
}
