package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/wire"
)

func (s *session) saslHandshake(header wire.Header, body []byte) error {
	req, resp := &kmsg.SASLHandshakeRequest{Version: header.Version}, &kmsg.SASLHandshakeResponse{Version: header.Version}
	if err := wire.ReadBody(req, body); err != nil {
		return malformed(header, err)
	}
	if !s.login.MayBegin() {
		resp.ErrorCode = kerr.IllegalSaslState.Code
		return s.reply(header, resp)
	}
	var err error
	if resp.SupportedMechanisms, err = s.login.Begin(req.Mechanism, header.Version == 0); err != nil {
		resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		return s.failLogin(header, resp, err)
	}
	return s.reply(header, resp)
}

func (s *session) saslAuthenticate(header wire.Header, body []byte) error {
	message, err := wire.ReadSASLMessage(body, header.Version)
	if err != nil {
		return malformed(header, err)
	}
	l, resp := s.login, &kmsg.SASLAuthenticateResponse{Version: header.Version}
	if !l.Proving() {
		resp.ErrorCode, resp.ErrorMessage = kerr.IllegalSaslState.Code, new("no login is under way on this connection")
		return s.reply(header, resp)
	}
	reply, err := s.login.Step(message)
	if errors.Is(err, security.ErrUndecided) {
		return l.Fail(err) // Java's clients try again after a closed connection, and give up after an error code
	}
	if err != nil {
		resp.ErrorCode = kerr.SaslAuthenticationFailed.Code
		resp.ErrorMessage = new("Authentication failed: invalid credentials for " + l.Mechanism())
		return s.failLogin(header, resp, err)
	}
	resp.SASLAuthBytes, resp.SessionLifetimeMillis = reply, l.Lifetime().Milliseconds()
	return s.reply(header, resp)
}

// serveBareMessage has no way to tell of a failure but to close the connection.
func (s *session) serveBareMessage(message []byte) error {
	reply, err := s.login.Step(message)
	if err != nil {
		return s.login.Fail(err)
	}
	if !s.login.Proving() && s.login.Mechanism() == security.GSSAPI {
		return nil // unlike those of other mechanisms, its last message gets no answer
	}
	w := s.conn.Writer()
	w.End(append(w.Begin(), reply...))
	return nil
}

// changesLogins reports whether a request can revoke the login of the connection that it came on.
func changesLogins(key kmsg.Key) bool {
	return key == kmsg.AlterUserSCRAMCredentials || key == kmsg.AlterConfigs || key == kmsg.IncrementalAlterConfigs
}

// serveBeforeRevoking lets a peer hear the outcome of a request that ends its own login.
func (s *session) serveBeforeRevoking(header wire.Header, body []byte) error {
	return s.login.Unwatched(func() error { return s.serveCall(header, body) })
}

// failLogin answers, and returns the error that ends the connection. Only the log learns the cause.
func (s *session) failLogin(header wire.Header, resp kmsg.Response, cause error) error {
	return errors.Join(s.login.Fail(cause), s.reply(header, resp))
}
