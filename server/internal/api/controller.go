package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// The controller answers these requests itself, with NOT_CONTROLLER while it is another broker.

func (s *Server) controlledShutdown(c *call, req *kmsg.ControlledShutdownRequest) *kmsg.ControlledShutdownResponse {
	return s.Controller.ControlledShutdown(c.ctx, req)
}

func (s *Server) alterPartition(c *call, req *kmsg.AlterPartitionRequest) *kmsg.AlterPartitionResponse {
	return s.Controller.AlterPartition(c.ctx, req)
}

func (s *Server) allocateProducerIDs(c *call, req *kmsg.AllocateProducerIDsRequest) *kmsg.AllocateProducerIDsResponse {
	return s.Controller.AllocateProducerIDs(c.ctx, req)
}

func (s *Server) electLeaders(c *call, req *kmsg.ElectLeadersRequest) *kmsg.ElectLeadersResponse {
	if denial := c.authorizeCluster(kmsg.ACLOperationAlter); denial != nil {
		return wire.RefuseElections(req, errcode.Of(denial))
	}
	return s.Controller.ElectLeaders(c.ctx, req)
}

func (s *Server) alterReassignments(c *call, req *kmsg.AlterPartitionAssignmentsRequest) *kmsg.AlterPartitionAssignmentsResponse {
	return s.Controller.AlterPartitionReassignments(c.ctx, req)
}

func (s *Server) listReassignments(c *call, req *kmsg.ListPartitionReassignmentsRequest) *kmsg.ListPartitionReassignmentsResponse {
	return s.Controller.ListPartitionReassignments(c.ctx, req)
}
