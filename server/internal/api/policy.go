package api

import (
	"github.com/millrace-broker/millrace/server/internal/auth/acl"
	"github.com/millrace-broker/millrace/server/internal/quota"
)

// Policy says what a client may do, and how fast.
type Policy struct {
	// ACLs is nil without an authorizer, and then everyone may do everything.
	ACLs   *acl.Authorizer
	Quotas *quota.Clients
}
