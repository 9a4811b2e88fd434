package api

import (
	"reflect"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/auth/acl"
	"github.com/millrace-broker/millrace/server/internal/coordinator/share"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// rule says who may send a request. Every declaration has one.
type rule struct {
	kind      ruleKind
	operation kmsg.ACLOperation
}

type ruleKind int8

const (
	undeclared ruleKind = iota
	open
	itemized
	wholeCluster
)

var (
	// anyone may send the request.
	anyone = rule{kind: open}
	// inHandler leaves the decision to the handler, which answers for each resource on its own.
	inHandler = rule{kind: itemized}
	// brokersOnly is for the requests that run the cluster. No quota holds them up.
	brokersOnly = onCluster(kmsg.ACLOperationClusterAction)
)

// onCluster lets a request reach its handler only with a right on the cluster. Otherwise
// the response is empty but for its ErrorCode, so it must have one at the top, as all but a share coordinator's do.
func onCluster(op kmsg.ACLOperation) rule { return rule{wholeCluster, op} }

// refusal returns the response to a request that must not reach its handler, or nil.
func (c *call) refusal(req kmsg.Request) kmsg.Response {
	if c.rule.kind != wholeCluster {
		return nil
	}
	err := c.authorizeCluster(c.rule.operation)
	if err == nil {
		return nil
	}
	resp := req.ResponseKind()
	code := reflect.ValueOf(resp).Elem().FieldByName("ErrorCode")
	if !code.IsValid() {
		return share.Refuse(req, err)
	}
	code.SetInt(int64(errcode.Of(err)))
	return resp
}

// guarded reports whether ACLs apply to the caller.
func (c *call) guarded() bool { return c.acls != nil }

func (c *call) client() acl.Client { return acl.Client{Principal: c.principal, Host: c.peer.Addr()} }

// permits is for filtering a listing and for trying one right before another: it logs nothing.
func (c *call) permits(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	return !c.guarded() || c.acls.Allows(c.client(), op, kind, name)
}

func (c *call) permitsCluster(op kmsg.ACLOperation) bool {
	return c.permits(op, kmsg.ACLResourceTypeCluster, acl.ClusterName)
}

// allowed reports whether the caller may do what it asks for, and logs a denial.
func (c *call) allowed(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	if c.permits(op, kind, name) {
		return true
	}
	// The name may point into a request's buffer, and a log handler may keep it.
	c.peerLog.Warn("denied "+op.String()+" on a "+kind.String(), "principal", errcode.Clip(c.principal),
		"host", c.peer.Addr(), "resource", strings.Clone(errcode.Clip(name)), "request", c.Key.Name())
	return false
}

// The next four are allowed for one kind of resource, and return Kafka's error for that kind.

func (c *call) authorizeCluster(op kmsg.ACLOperation) error {
	return c.verdict(c.allowed(op, kmsg.ACLResourceTypeCluster, acl.ClusterName), kerr.ClusterAuthorizationFailed, "")
}

func (c *call) authorizeTopic(op kmsg.ACLOperation, topic string) error {
	return c.verdict(c.allowed(op, kmsg.ACLResourceTypeTopic, topic), kerr.TopicAuthorizationFailed, topic)
}

func (c *call) authorizeGroup(op kmsg.ACLOperation, group string) error {
	return c.verdict(c.allowed(op, kmsg.ACLResourceTypeGroup, group), kerr.GroupAuthorizationFailed, "")
}

func (c *call) authorizeTransaction(op kmsg.ACLOperation, id string) error {
	return c.verdict(c.allowed(op, kmsg.ACLResourceTypeTransactionalId, id), kerr.TransactionalIDAuthorizationFailed, "")
}

// verdict gives an [Interceptor] the last word on what is allowed.
func (c *call) verdict(allowed bool, denial error, topic string) error {
	if !allowed {
		return denial
	}
	return c.intercepted(topic)
}

// mayCreate takes the right to create topics from the cluster or from the topic's name.
func (c *call) mayCreate(topic string) bool {
	return c.permitsCluster(kmsg.ACLOperationCreate) || c.allowed(kmsg.ACLOperationCreate, kmsg.ACLResourceTypeTopic, topic)
}

func (c *call) authorizeTransactionalCommit(transactionalID, group string) error {
	if err := c.authorizeTransaction(kmsg.ACLOperationWrite, transactionalID); err != nil {
		return err
	}
	return c.authorizeGroup(kmsg.ACLOperationRead, group)
}

// authorizeTopicUnless spares a request's topics their own check once the whole of it is denied.
func (c *call) authorizeTopicUnless(denial error, op kmsg.ACLOperation, topic string) error {
	if denial != nil {
		return denial
	}
	return c.authorizeTopic(op, topic)
}

func unless(allowed bool, denial error) error {
	if allowed {
		return nil
	}
	return denial
}

// What can be done to each kind of resource, as the bit sets of the authorized-operations fields.
const (
	sharedOperations = 1<<kmsg.ACLOperationCreate | 1<<kmsg.ACLOperationAlter | 1<<kmsg.ACLOperationDescribe |
		1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs

	topicOperations   = sharedOperations | 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationWrite | 1<<kmsg.ACLOperationDelete
	clusterOperations = sharedOperations | 1<<kmsg.ACLOperationClusterAction | 1<<kmsg.ACLOperationIdempotentWrite
	groupOperations   = 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationDescribe | 1<<kmsg.ACLOperationDelete
	// modernGroupOperations is for the requests of Kafka 4, whose groups have settings.
	modernGroupOperations = groupOperations | 1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs
)

// authorizedOperations returns those of the operations that the caller may do to a resource.
func (c *call) authorizedOperations(operations int32, kind kmsg.ACLResourceType, name string) int32 {
	for op := kmsg.ACLOperationRead; op <= kmsg.ACLOperationDescribeTokens; op++ {
		if operations&(1<<op) != 0 && !c.permits(op, kind, name) {
			operations &^= 1 << op
		}
	}
	return operations
}

func (c *call) authorizedClusterOperations() int32 {
	if c.authorizeCluster(kmsg.ACLOperationDescribe) != nil {
		return 0
	}
	return c.authorizedOperations(clusterOperations, kmsg.ACLResourceTypeCluster, acl.ClusterName)
}
