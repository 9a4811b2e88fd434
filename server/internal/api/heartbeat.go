package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

func (s *Server) heartbeat(c *call, req *kmsg.HeartbeatRequest) *kmsg.HeartbeatResponse {
	err := c.authorizeGroup(kmsg.ACLOperationRead, req.Group)
	if err == nil {
		err = s.Groups.Heartbeat(req.Group, classic.Caller{MemberID: req.MemberID, InstanceID: req.InstanceID}, req.Generation)
	}
	return &kmsg.HeartbeatResponse{ErrorCode: errcode.Of(err)}
}
