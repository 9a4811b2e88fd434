package api

import (
	"reflect"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/auth/acl"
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
// the response is empty but for its ErrorCode, so it must have one at the top.
func onCluster(op kmsg.ACLOperation) rule { return rule{wholeCluster, op} }

// refusal returns the response to a request that must not reach its handler, or nil.
func (s *Server) refusal(c *call, req kmsg.Request) kmsg.Response {
	if c.rule.kind != wholeCluster {
		return nil
	}
	err := s.authorizeCluster(c, c.rule.operation)
	if err == nil {
		return nil
	}
	resp := req.ResponseKind()
	reflect.ValueOf(resp).Elem().FieldByName("ErrorCode").SetInt(int64(errcode.Of(err)))
	return resp
}

// guarded reports whether ACLs apply to the caller.
func (s *Server) guarded(c *call) bool { return s.Policy.ACLs != nil && !c.inProcess }

func (c *call) client() acl.Client { return acl.Client{Principal: c.principal, Host: c.peer.Addr()} }

// permits is for filtering a listing and for trying one right before another: it logs nothing.
func (s *Server) permits(c *call, op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	return !s.guarded(c) || s.Policy.ACLs.Allows(c.client(), op, kind, name)
}

func (s *Server) permitsCluster(c *call, op kmsg.ACLOperation) bool {
	return s.permits(c, op, kmsg.ACLResourceTypeCluster, acl.ClusterName)
}

// allowed reports whether the caller may do what it asks for, and logs a denial.
func (s *Server) allowed(c *call, op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	if s.permits(c, op, kind, name) {
		return true
	}
	// The name may point into a request's buffer, and a log handler may keep it.
	s.peerLog.Warn("denied "+op.String()+" on a "+kind.String(), "principal", errcode.Clip(c.principal),
		"host", c.peer.Addr(), "resource", strings.Clone(errcode.Clip(name)), "request", c.Key.Name())
	return false
}

// The next four are allowed for one kind of resource, and return Kafka's error for that kind.

func (s *Server) authorizeCluster(c *call, op kmsg.ACLOperation) error {
	return unless(s.allowed(c, op, kmsg.ACLResourceTypeCluster, acl.ClusterName), kerr.ClusterAuthorizationFailed)
}

func (s *Server) authorizeTopic(c *call, op kmsg.ACLOperation, topic string) error {
	return unless(s.allowed(c, op, kmsg.ACLResourceTypeTopic, topic), kerr.TopicAuthorizationFailed)
}

func (s *Server) authorizeGroup(c *call, op kmsg.ACLOperation, group string) error {
	return unless(s.allowed(c, op, kmsg.ACLResourceTypeGroup, group), kerr.GroupAuthorizationFailed)
}

func (s *Server) authorizeTransaction(c *call, op kmsg.ACLOperation, id string) error {
	return unless(s.allowed(c, op, kmsg.ACLResourceTypeTransactionalId, id), kerr.TransactionalIDAuthorizationFailed)
}

// mayCreate takes the right to create topics from the cluster or from the topic's name.
func (s *Server) mayCreate(c *call, topic string) bool {
	return s.permitsCluster(c, kmsg.ACLOperationCreate) || s.allowed(c, kmsg.ACLOperationCreate, kmsg.ACLResourceTypeTopic, topic)
}

func (s *Server) authorizeTransactionalCommit(c *call, transactionalID, group string) error {
	if err := s.authorizeTransaction(c, kmsg.ACLOperationWrite, transactionalID); err != nil {
		return err
	}
	return s.authorizeGroup(c, kmsg.ACLOperationRead, group)
}

// authorizeTopicUnless spares a request's topics their own check once the whole of it is denied.
func (s *Server) authorizeTopicUnless(denial error, c *call, op kmsg.ACLOperation, topic string) error {
	if denial != nil {
		return denial
	}
	return s.authorizeTopic(c, op, topic)
}

func unless(allowed bool, denial error) error {
	if allowed {
		return nil
	}
	return denial
}
