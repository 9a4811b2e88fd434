package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/errcode"
)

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
		g.Group, g.ErrorCode, g.State, g.ProtocolType, g.Protocol = id, errcode.Of(err), string(d.State), d.ProtocolType, d.Protocol
		if req.IncludeAuthorizedOperations && err == nil {
			g.AuthorizedOperations = c.authorizedOperations(groupOperations, kmsg.ACLResourceTypeGroup, id)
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
