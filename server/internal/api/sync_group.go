package api

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

const firstSyncGroupWithProtocol = 5

func (s *Server) syncGroup(c *call, req *kmsg.SyncGroupRequest) (*kmsg.SyncGroupResponse, error) {
	resp := kmsg.NewPtrSyncGroupResponse()
	if req.Version >= firstSyncGroupWithProtocol && (req.ProtocolType == nil || req.Protocol == nil) {
		resp.ErrorCode = kerr.InconsistentGroupProtocol.Code
		return resp, nil
	}
	if err := c.authorizeGroup(kmsg.ACLOperationRead, req.Group); err != nil {
		resp.ErrorCode = errcode.Of(err)
		return resp, nil
	}
	assignments := map[string][]byte{}
	for _, a := range req.GroupAssignment {
		assignments[a.MemberID] = bytes.Clone(a.MemberAssignment)
	}
	synced := s.Groups.Sync(c.ctx, req.Group, classic.Sync{
		Caller: classic.Caller{MemberID: req.MemberID, InstanceID: req.InstanceID}, Generation: req.Generation,
		ProtocolType: req.ProtocolType, Protocol: req.Protocol, Assignments: assignments,
	})
	resp.ErrorCode = errcode.Of(synced.Err)
	if synced.Err == nil {
		resp.ProtocolType, resp.Protocol, resp.MemberAssignment = &synced.ProtocolType, &synced.Protocol, synced.Assignment
	}
	return resp, c.reserveLater(len(synced.Assignment), 0)
}
