// Package login finds out who is at the other end of a connection, by TLS certificate or by SASL,
// and says which requests may come before that is known.
package login

import (
	"log/slog"
	"time"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/server/internal/auth/account"
	"github.com/millrace-broker/millrace/server/internal/network"
)

// Service is what the logins of one broker share.
type Service struct {
	Config    func() *config.Broker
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
	return time.AfterFunc(config.AuthenticationTimeout.Of(s.Config()), func() {
		conn.End(network.Refuse("authentication too slow", "it did not end within %s", config.AuthenticationTimeout.Key()))
	}).Stop
}
