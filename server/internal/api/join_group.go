package api

import (
	"bytes"
	"errors"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

const (
	firstJoinGroupInTwoSteps       = 4
	firstJoinGroupToSkipAssignment = 9
)

func (s *Server) joinGroup(c *call, req *kmsg.JoinGroupRequest) (*kmsg.JoinGroupResponse, error) {
	resp := kmsg.NewPtrJoinGroupResponse()
	if err := c.authorizeGroup(kmsg.ACLOperationRead, req.Group); err != nil {
		resp.ErrorCode = errcode.Of(err)
		return resp, nil
	}
	join := classic.Join{
		Caller: classic.Caller{MemberID: req.MemberID, InstanceID: req.InstanceID},
		Profile: classic.Profile{
			ClientID: strings.Clone(c.ClientID), ClientHost: c.clientHost(),
			Session:   time.Duration(req.SessionTimeoutMillis) * time.Millisecond,
			Rebalance: time.Duration(req.RebalanceTimeoutMillis) * time.Millisecond,
		},
		ProtocolType: req.ProtocolType, Reason: textOf(req.Reason), SeesTopic: c.SeesTopic,
		TwoStep: req.Version >= firstJoinGroupInTwoSteps, CanSkipAssignment: req.Version >= firstJoinGroupToSkipAssignment,
	}
	if join.Rebalance < 0 { // as it is in version 0, which has no such field
		join.Rebalance = join.Session
	}
	for _, p := range req.Protocols {
		join.Protocols = append(join.Protocols, classic.Protocol{Name: p.Name, Metadata: bytes.Clone(p.Metadata)})
	}
	joined := s.Groups.Join(c.ctx, req.Group, join)

	resp.ErrorCode, resp.Generation, resp.SkipAssignment = errcode.Of(joined.Err), joined.Generation, joined.SkipAssignment
	resp.MemberID, resp.LeaderID = joined.MemberID, joined.LeaderID
	if joined.Err == nil {
		resp.ProtocolType, resp.Protocol = &joined.ProtocolType, &joined.Protocol
	}
	textBytes := 0
	for _, m := range joined.Members {
		textBytes += len(m.MemberID) + len(textOf(m.InstanceID)) + len(m.Metadata)
		resp.Members = append(resp.Members, kmsg.JoinGroupResponseMember{
			MemberID: m.MemberID, InstanceID: m.InstanceID, ProtocolMetadata: m.Metadata,
		})
	}
	err := c.reserveLater(copies*textBytes, len(joined.Members)*itemBytes)
	if errors.Is(err, errNoRoomToWait) { // The leader joins again after a pause, and is told of the same generation.
		resp = kmsg.NewPtrJoinGroupResponse()
		resp.ErrorCode, resp.MemberID = kerr.CoordinatorLoadInProgress.Code, joined.MemberID
		return resp, nil
	}
	return resp, err
}

// textOf reads a null string as an empty one.
func textOf(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}
