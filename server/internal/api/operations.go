package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/auth/acl"
)

// What can be done to each kind of resource, as the bit sets of the authorized-operations fields.
const (
	sharedOperations = 1<<kmsg.ACLOperationCreate | 1<<kmsg.ACLOperationAlter | 1<<kmsg.ACLOperationDescribe |
		1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs

	topicOperations   = sharedOperations | 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationWrite | 1<<kmsg.ACLOperationDelete
	clusterOperations = sharedOperations | 1<<kmsg.ACLOperationClusterAction | 1<<kmsg.ACLOperationIdempotentWrite
	groupOperations   = 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationDescribe | 1<<kmsg.ACLOperationDelete
)

// authorizedOperations returns those of the operations that the caller may do to a resource.
func (s *Server) authorizedOperations(c *call, operations int32, kind kmsg.ACLResourceType, name string) int32 {
	for op := kmsg.ACLOperationRead; op <= kmsg.ACLOperationDescribeTokens; op++ {
		if operations&(1<<op) != 0 && !s.permits(c, op, kind, name) {
			operations &^= 1 << op
		}
	}
	return operations
}

func (s *Server) authorizedClusterOperations(c *call) int32 {
	if s.authorizeCluster(c, kmsg.ACLOperationDescribe) != nil {
		return 0
	}
	return s.authorizedOperations(c, clusterOperations, kmsg.ACLResourceTypeCluster, acl.ClusterName)
}
