package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/coordinator/group"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

const firstLeaveGroupBatched = 3

func (s *Server) leaveGroup(c *call, req *kmsg.LeaveGroupRequest) *kmsg.LeaveGroupResponse {
	resp := kmsg.NewPtrLeaveGroupResponse()
	if err := c.authorizeGroup(kmsg.ACLOperationRead, req.Group); err != nil {
		resp.ErrorCode = errcode.Of(err)
		return resp
	}
	if req.Version < firstLeaveGroupBatched {
		req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: req.MemberID}}
	}
	leavers := make([]group.Leaver, len(req.Members))
	for i, m := range req.Members {
		leavers[i] = group.Leaver{Caller: classic.Caller{MemberID: m.MemberID, InstanceID: m.InstanceID}, Reason: textOf(m.Reason)}
	}
	switch err := s.Groups.Leave(c.ctx, req.Group, leavers); {
	case err != nil:
		resp.ErrorCode = errcode.Of(err)
	case req.Version < firstLeaveGroupBatched:
		resp.ErrorCode = errcode.Of(leavers[0].Err)
	default:
		for _, l := range leavers {
			resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{
				MemberID: l.MemberID, InstanceID: l.InstanceID, ErrorCode: errcode.Of(l.Err),
			})
		}
	}
	return resp
}
