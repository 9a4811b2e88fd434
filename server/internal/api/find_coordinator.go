package api

import (
	"cmp"
	"regexp"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

const (
	firstFindCoordinatorBatched   = 4
	firstFindCoordinatorWithShare = 6
)

// The kinds of coordinator.
const (
	groupCoordinator = iota
	transactionCoordinator
	shareCoordinator
)

// shareKey is a group, a topic id and a partition.
var shareKey = regexp.MustCompile(`(?s)^.+:[\w-]{22}:\d+$`)

func (s *Server) findCoordinator(c *call, req *kmsg.FindCoordinatorRequest) *kmsg.FindCoordinatorResponse {
	resp := kmsg.NewPtrFindCoordinatorResponse()
	keys := req.CoordinatorKeys
	if req.Version < firstFindCoordinatorBatched {
		keys = []string{req.CoordinatorKey}
	}
	// Only a caller with a right to some key may cause the topic to be created.
	lookUp := sync.OnceValues(func() (func(string) int32, error) { return s.coordinatorLookUp(c, req.CoordinatorType) })
	for _, key := range keys {
		var leaderOf func(string) int32
		refusal := c.authorizeCoordinatorKey(req.CoordinatorType, key)
		if refusal == nil {
			leaderOf, refusal = lookUp()
		}
		found := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: metadata.NoBroker, Port: -1, ErrorCode: errcode.Of(refusal)}
		if refusal == nil {
			leader := leaderOf(key)
			if endpoint, reachable := s.Metadata.Broker(leader).Endpoint(c.listener); reachable {
				found.NodeID, found.Host, found.Port = leader, endpoint.Host, endpoint.Port
			} else {
				found.ErrorCode = kerr.CoordinatorNotAvailable.Code
			}
		}
		resp.Coordinators = append(resp.Coordinators, found)
	}
	if req.Version < firstFindCoordinatorBatched {
		found := resp.Coordinators[0]
		resp.ErrorCode, resp.NodeID, resp.Host, resp.Port = found.ErrorCode, found.NodeID, found.Host, found.Port
	}
	return resp
}

func (c *call) authorizeCoordinatorKey(kind int8, key string) error {
	switch {
	case kind == groupCoordinator:
		return c.authorizeGroup(kmsg.ACLOperationDescribe, key)
	case kind == transactionCoordinator:
		return c.authorizeTransaction(kmsg.ACLOperationDescribe, key)
	case kind == shareCoordinator && c.Version >= firstFindCoordinatorWithShare:
		return cmp.Or(c.authorizeCluster(kmsg.ACLOperationClusterAction), unless(shareKey.MatchString(key), kerr.InvalidRequest))
	default:
		return kerr.InvalidRequest
	}
}

// coordinatorLookUp returns how to find the coordinators of one kind. The first use of a kind creates its topic.
func (s *Server) coordinatorLookUp(c *call, kind int8) (leaderOf func(key string) int32, err error) {
	name, partitionOf := metadata.OffsetsTopic, s.Groups.PartitionOf
	switch kind {
	case transactionCoordinator:
		name, partitionOf = metadata.TransactionsTopic, s.Transactions.PartitionOf
	case shareCoordinator:
		if !c.inProcess && !s.Features().Has(kafka.NewGroups) {
			return nil, kerr.CoordinatorNotAvailable
		}
		name, partitionOf = metadata.ShareStateTopic, s.Shares.PartitionOf
	}
	topic := s.Metadata.Topic(name)
	if topic == nil {
		s.Admin.AutoCreate(c.ctx, []string{name}, s.mutationCharge(c)) // which logs a failure; the client asks again in any case
		return nil, kerr.CoordinatorNotAvailable
	}
	return func(key string) int32 {
		if partition := topic.Partition(partitionOf(key)); partition != nil {
			return partition.Leader
		}
		return metadata.NoBroker
	}, nil
}
