// Package login finds out who is at the other end of a connection, by TLS certificate or by SASL,
// and says which requests may come before that is known.
package login

import (
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/server/internal/auth/account"
	"github.com/millrace-broker/millrace/server/internal/auth/acl"
	"github.com/millrace-broker/millrace/server/internal/network"
)

// Service is what the logins of one broker share.
type Service struct {
	// Timeout bounds a TLS handshake and a login together, and FailureDelay holds back a refusal.
	Timeout, FailureDelay time.Duration
	// Alone is set if there are no other brokers to log in.
	Alone bool

	ACLs      *acl.Authorizer // nil without an authorizer
	Listeners *security.Listeners
	Accounts  account.Accounts
	Logins    *account.Logins
	Logger    *slog.Logger
}

// Secure does the TLS handshake, and prepares for a login, as the listener demands.
// It returns nil for a listener without SASL. A failure ends the connection.
func (s *Service) Secure(conn *network.Conn) (sasl *SASL) {
	listener := s.Listeners.Get(conn.Listener)
	if listener.TLS == nil && !listener.UsesSASL() {
		return nil
	}
	stopTimer := s.startTimer(conn)
	if listener.UsesSASL() {
		sasl = &SASL{service: s, conn: conn, attempt: &attempt{stopTimer: stopTimer}}
	} else {
		defer stopTimer()
	}
	if listener.TLS == nil {
		return sasl
	}
	certificate, err := conn.StartTLS(listener.TLS)
	if err == nil && certificate != nil && sasl == nil {
		if conn.Principal, err = listener.Principal(certificate); err != nil {
			err = &network.RefusalError{Cause: "certificate without a user name", Detail: err}
		}
	}
	if err != nil {
		conn.End(err)
	}
	return sasl
}

func (s *Service) startTimer(conn *network.Conn) (stop func() bool) {
	return time.AfterFunc(s.Timeout, func() {
		conn.End(network.Refuse("authentication too slow", "it did not end within millrace.authentication.timeout.ms"))
	}).Stop
}

// mayBeBroker reports whether the other brokers could be logging in on conn as principal.
func (s *Service) mayBeBroker(conn *network.Conn, principal string) bool {
	listener := s.Listeners.Get(conn.Listener)
	if s.Alone || !listener.ForBrokers() {
		return false
	}
	client := acl.Client{Principal: principal, Host: conn.Peer.Addr()}
	return listener.LogsInAs(principal) ||
		s.ACLs != nil && s.ACLs.Allows(client, kmsg.ACLOperationClusterAction, kmsg.ACLResourceTypeCluster, acl.ClusterName)
}
