package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/group/membership"
)

func (s *Server) heartbeat(_ *call, req *kmsg.HeartbeatRequest) *kmsg.HeartbeatResponse {
	resp := kmsg.NewPtrHeartbeatResponse()
	caller := membership.Caller{MemberID: req.MemberID, InstanceID: req.InstanceID}
	resp.ErrorCode = errcode.Of(s.Groups.Heartbeat(req.Group, caller, req.Generation))
	return resp
}
