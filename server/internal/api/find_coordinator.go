package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const firstFindCoordinatorBatched = 4

// findCoordinator knows of no coordinator. It is advertised all the same,
// because librdkafka takes its absence for a broker too old for lz4.
func (s *Server) findCoordinator(_ *call, req *kmsg.FindCoordinatorRequest) *kmsg.FindCoordinatorResponse {
	resp := kmsg.NewPtrFindCoordinatorResponse()
	if req.Version < firstFindCoordinatorBatched {
		resp.ErrorCode, resp.NodeID, resp.Port = kerr.CoordinatorNotAvailable.Code, -1, -1
	}
	for _, key := range req.CoordinatorKeys {
		resp.Coordinators = append(resp.Coordinators,
			kmsg.FindCoordinatorResponseCoordinator{Key: key, ErrorCode: kerr.CoordinatorNotAvailable.Code, NodeID: -1, Port: -1})
	}
	return resp
}
