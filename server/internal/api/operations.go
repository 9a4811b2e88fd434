package api

import "github.com/twmb/franz-go/pkg/kmsg"

// What a client may do to each kind of resource, as the bit sets of the
// authorized-operations fields. Without an authorizer, that is everything.
const (
	sharedOperations = 1<<kmsg.ACLOperationCreate | 1<<kmsg.ACLOperationAlter | 1<<kmsg.ACLOperationDescribe |
		1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs

	topicOperations   = sharedOperations | 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationWrite | 1<<kmsg.ACLOperationDelete
	clusterOperations = sharedOperations | 1<<kmsg.ACLOperationClusterAction | 1<<kmsg.ACLOperationIdempotentWrite
)
