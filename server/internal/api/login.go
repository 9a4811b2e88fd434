package api

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/waiting"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/auth/account"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/network"
)

// maxLoginRequests is twice what the longest login takes: ApiVersions twice, the handshake, and two
// messages of SCRAM. With sasl.server.max.receive.size it bounds what a stranger can make us buffer.
const maxLoginRequests = 10

// maxGreetingBytes bounds ApiVersions before a login. It holds three names, and tagged fields are dear to decode.
const maxGreetingBytes = 2 << 10

// login is where a connection to a SASL listener stands.
type login struct {
	// While the peer proves who it is, exchange is set from its handshake on.
	proving    bool
	requests   int
	stopTimer  func() bool
	exchange   security.Exchange
	maxSession time.Duration
	bare       bool // after handshake v0, messages come without a request around them

	// Set by the first success.
	mechanism string
	proved    account.Login
	expires   time.Time // zero for never
}

// secure does the TLS handshake, and prepares for a login, as the listener demands. A failure ends the connection.
func (s *session) secure() {
	listener := s.Security.Listeners.Get(s.conn.Listener)
	if listener.TLS == nil && !listener.UsesSASL() {
		return
	}
	stopTimer := s.startLoginTimer()
	if listener.UsesSASL() {
		s.login = &login{proving: true, stopTimer: stopTimer}
	} else {
		defer stopTimer()
	}
	if listener.TLS == nil {
		return
	}
	certificate, err := s.conn.StartTLS(listener.TLS)
	if err == nil && certificate != nil && s.login == nil {
		if s.conn.Principal, err = listener.Principal(certificate); err != nil {
			err = &network.RefusalError{Cause: "certificate without a user name", Detail: err}
		}
	}
	if err != nil {
		s.conn.End(err)
	}
}

func (s *session) startLoginTimer() (stop func() bool) {
	return time.AfterFunc(config.AuthenticationTimeout.Of(s.Config()), func() {
		s.conn.End(network.Refuse("authentication too slow", "it did not end within %s", config.AuthenticationTimeout.Key()))
	}).Stop
}

// admitByLogin refuses what the peer may not send yet, or any longer.
func (s *session) admitByLogin(size int, key kmsg.Key) error {
	l := s.login
	if !l.proving {
		if !l.expires.IsZero() && key != kmsg.SASLHandshake && time.Now().After(l.expires) {
			return network.Refuse("login expired", "%.200q did not log in again in time", s.conn.Principal)
		}
		return nil
	}
	expected := key == kmsg.SASLAuthenticate
	if l.exchange == nil {
		expected = key == kmsg.ApiVersions || key == kmsg.SASLHandshake
	}
	l.requests++
	switch limit := config.SASLServerMaxReceiveSize.For(s.Config(), s.conn.Listener); {
	case !expected && !l.bare:
		return network.Refuse("request before login", "%s; check the client's security.protocol", key.Name())
	case size > limit:
		return network.Refuse("request too large", "%d bytes before login, and sasl.server.max.receive.size is %d", size, limit)
	case key == kmsg.ApiVersions && size > maxGreetingBytes:
		return network.Refuse("request too large", "%d bytes of ApiVersions before login, and the limit is %d", size, maxGreetingBytes)
	case l.requests > maxLoginRequests:
		return network.Refuse("request before login", "more than %d of them", maxLoginRequests)
	}
	return nil
}

func (s *session) saslHandshake(header wire.Header, body []byte) error {
	req, resp := &kmsg.SASLHandshakeRequest{Version: header.Version}, &kmsg.SASLHandshakeResponse{Version: header.Version}
	if err := wire.ReadBody(req, body); err != nil {
		return malformed(header, err)
	}
	l := s.login
	if l == nil || !l.proving && l.expires.IsZero() {
		resp.ErrorCode = kerr.IllegalSaslState.Code
		return s.reply(header, resp)
	}
	listener := s.Security.Listeners.Get(s.conn.Listener)
	resp.SupportedMechanisms = listener.Mechanisms()
	exchange, maxSession, enabled := listener.Begin(req.Mechanism, s.Security.Accounts())
	if !enabled || l.mechanism != "" && l.mechanism != req.Mechanism {
		resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		return s.failLogin(header, resp, fmt.Errorf("mechanism %.40q is not enabled, or is not that of the first login", req.Mechanism))
	}
	if !l.proving { // KIP-368
		l.proving, l.requests, l.stopTimer = true, 0, s.startLoginTimer()
	}
	l.exchange, l.maxSession, l.mechanism, l.bare = exchange, maxSession, req.Mechanism, header.Version == 0
	s.conn.ExpectBareFrames(l.bare)
	return s.reply(header, resp)
}

func (s *session) saslAuthenticate(header wire.Header, body []byte) error {
	message, err := wire.ReadSASLMessage(body, header.Version)
	if err != nil {
		return malformed(header, err)
	}
	l, resp := s.login, &kmsg.SASLAuthenticateResponse{Version: header.Version}
	if l == nil || !l.proving {
		resp.ErrorCode, resp.ErrorMessage = kerr.IllegalSaslState.Code, new("no login is under way on this connection")
		return s.reply(header, resp)
	}
	reply, err := s.stepLogin(message)
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("Authentication failed: invalid credentials for "+l.mechanism)
		return s.failLogin(header, resp, err)
	}
	if resp.SASLAuthBytes = reply; !l.proving && !l.expires.IsZero() {
		resp.SessionLifetimeMillis = max(time.Until(l.expires).Milliseconds(), 1) // 0 would mean for ever
	}
	return s.reply(header, resp)
}

// serveBareMessage has no way to tell of a failure but to close the connection.
func (s *session) serveBareMessage(message []byte) error {
	reply, err := s.stepLogin(message)
	if err != nil {
		return s.loginFailure(err)
	}
	w := s.conn.Writer()
	w.End(append(w.Begin(), reply...))
	return nil
}

func (s *session) stepLogin(message []byte) (reply []byte, err error) {
	l := s.login
	reply, identity, err := l.exchange.Step(message)
	if identity == nil {
		return reply, err
	}
	if again := !l.expires.IsZero(); again && identity.Principal != s.conn.Principal {
		return nil, fmt.Errorf("%.100q cannot log in again as %.100q", s.conn.Principal, identity.Principal)
	}
	proved := account.Login{Identity: *identity, Mechanism: l.mechanism, OfBroker: s.mayBeBroker(identity.Principal)}
	if err := s.Security.Logins.Add(s.conn, proved); err != nil {
		return nil, err
	}
	l.stopTimer()
	*l = login{mechanism: l.mechanism, proved: proved, expires: identity.SessionEnd(l.maxSession)}
	s.conn.Principal = identity.Principal
	s.conn.ExpectBareFrames(false)
	s.Logger.Debug("logged in", "principal", errcode.Clip(identity.Principal), "mechanism", l.mechanism, "peer", s.conn.Peer)
	return reply, nil
}

// mayBeBroker reports whether the other brokers could be logging in here as principal.
func (s *session) mayBeBroker(principal string) bool {
	listener := s.Security.Listeners.Get(s.conn.Listener)
	if s.Config().Embedded() || !listener.ForBrokers() {
		return false
	}
	asBroker := &call{principal: principal, peer: s.conn.Peer}
	return listener.LogsInAs(principal) || s.guarded(asBroker) && s.permitsCluster(asBroker, kmsg.ACLOperationClusterAction)
}

// changesLogins reports whether a request can revoke the login of the connection that it came on.
func changesLogins(key kmsg.Key) bool {
	return key == kmsg.AlterUserSCRAMCredentials || key == kmsg.AlterConfigs || key == kmsg.IncrementalAlterConfigs
}

// serveBeforeRevoking lets a peer hear the outcome of a request that ends its own login.
func (s *session) serveBeforeRevoking(header wire.Header, body []byte) error {
	s.Security.Logins.Remove(s.conn)
	if err := s.serveCall(header, body); err != nil {
		return err
	}
	return s.Security.Logins.Add(s.conn, s.login.proved)
}

// failLogin answers, and returns the error that ends the connection. Only the log learns the cause.
func (s *session) failLogin(header wire.Header, resp kmsg.Response, cause error) error {
	return errors.Join(s.loginFailure(cause), s.reply(header, resp))
}

// loginFailure takes its time, to slow down guessing and clients that retry at once.
func (s *session) loginFailure(cause error) error {
	_ = waiting.Sleep(s.conn.Context(), config.FailedAuthenticationDelay.Of(s.Config())) // the connection ends either way
	return &network.RefusalError{Cause: "login failed", Detail: cause}
}
