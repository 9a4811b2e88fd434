package web

import (
	"net/http"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/auth/acl"
)

// Caller is who has sent a request, and decides which names its answer may hold. The zero value sees none.
type Caller struct {
	// User is empty unless the caller has logged in.
	User string
	// Guarded reports that ACLs apply, and CanLogIn that this connection may also carry a password.
	Guarded, CanLogIn bool
	// KnownHost reports that the Host header names this broker.
	KnownHost bool

	describes func(kind kmsg.ACLResourceType, name string) bool
}

type callerKey struct{}

// CallerOf returns the caller of a request that has passed [Access.Identify].
func CallerOf(r *http.Request) Caller {
	caller, _ := r.Context().Value(callerKey{}).(Caller)
	return caller
}

func (c Caller) sees(kind kmsg.ACLResourceType, name string) bool {
	return c.describes != nil && c.describes(kind, name)
}

// SeesTopic reports whether the caller may learn of a topic.
func (c Caller) SeesTopic(name string) bool { return c.sees(kmsg.ACLResourceTypeTopic, name) }

// SeesGroup reports whether the caller may learn of a group.
func (c Caller) SeesGroup(id string) bool { return c.sees(kmsg.ACLResourceTypeGroup, id) }

// SeesCluster reports whether the caller may learn the cluster's id, and its brokers' addresses and directories.
func (c Caller) SeesCluster() bool { return c.sees(kmsg.ACLResourceTypeCluster, acl.ClusterName) }

// Refuse answers a caller who lacks a right, with a call to log in where that may help.
func (c Caller) Refuse(w http.ResponseWriter, reason string) {
	if c.CanLogIn && c.KnownHost && c.User == "" {
		challenge(w, reason)
	} else {
		http.Error(w, reason, http.StatusForbidden)
	}
}

func challenge(w http.ResponseWriter, reason string) {
	w.Header().Set("WWW-Authenticate", `Basic realm="Millrace", charset="UTF-8"`)
	http.Error(w, reason, http.StatusUnauthorized)
}
