package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

func (s *Server) heartbeat(c *call, req *kmsg.HeartbeatRequest) *kmsg.HeartbeatResponse {
	resp := kmsg.NewPtrHeartbeatResponse()
	if resp.ErrorCode = errcode.Of(c.authorizeGroup(kmsg.ACLOperationRead, req.Group)); resp.ErrorCode != 0 {
		return resp
	}
	caller := classic.Caller{MemberID: req.MemberID, InstanceID: req.InstanceID}
	resp.ErrorCode = errcode.Of(s.Groups.Heartbeat(req.Group, caller, req.Generation))
	return resp
}
