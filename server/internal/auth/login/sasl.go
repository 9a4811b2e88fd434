package login

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/server/internal/auth/account"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/network"
)

// maxLoginRequests is twice what the longest login takes: ApiVersions twice, the handshake, and two
// messages of SCRAM. With sasl.server.max.receive.size it bounds what a stranger can make us buffer.
const maxLoginRequests = 10

// maxGreetingBytes bounds ApiVersions before a login. It holds three names, and tagged fields are dear to decode.
const maxGreetingBytes = 2 << 10

// kerberosTokenTag is the first byte of a Kerberos token, and of no request.
const kerberosTokenTag = 0x60

// SASL is where a connection to a SASL listener stands. It belongs to the connection's goroutine.
// A connection to another listener has a nil one, on which Proving, Bare, ViaToken, MayBegin, Lifetime,
// CheckExpiry and Close work.
type SASL struct {
	service   *Service
	conn      *network.Conn
	attempt   *attempt // while the peer proves who it is
	mechanism string   // from the first handshake on

	// Set by each success.
	proved  account.Login
	expires time.Time // zero for never
}

// attempt is a login under way.
type attempt struct {
	requests  int
	stopTimer func() bool

	// Set by the handshake.
	exchange   security.Exchange
	maxSession time.Duration
	bare       bool

	// refusal is set once the peer has been told of one in a message of the mechanism.
	refusal error
}

// Proving reports whether a login is under way.
func (l *SASL) Proving() bool { return l != nil && l.attempt != nil }

// Bare reports whether messages come without a request around them, as after handshake v0.
func (l *SASL) Bare() bool { return l.Proving() && l.attempt.bare }

// ViaToken reports whether the peer logged in with a delegation token.
func (l *SASL) ViaToken() bool { return l != nil && l.proved.DelegationToken != "" }

// MayBegin reports whether a handshake is in order: for the first login, or to renew one that expires (KIP-368).
func (l *SASL) MayBegin() bool { return l != nil && (l.Proving() || !l.expires.IsZero()) }

// Mechanism returns the one that the handshake named.
func (l *SASL) Mechanism() string { return l.mechanism }

// Lifetime returns how long a finished login still holds, or zero if it does not expire.
func (l *SASL) Lifetime() time.Duration {
	if l == nil || l.Proving() || l.expires.IsZero() {
		return 0
	}
	return max(time.Until(l.expires), time.Millisecond)
}

// CheckExpiry refuses every request but a new handshake once the session has ended.
func (l *SASL) CheckExpiry(key kmsg.Key) error {
	if l == nil || l.Proving() || l.expires.IsZero() || key == kmsg.SASLHandshake || time.Now().Before(l.expires) {
		return nil
	}
	return network.Refuse("login expired", "%.200q did not log in again in time", l.conn.Principal)
}

// Admit refuses what the peer may not send yet, or any longer.
func (l *SASL) Admit(size int, key kmsg.Key) error {
	a := l.attempt
	if a == nil {
		return l.CheckExpiry(key)
	}
	if l.mechanism == "" && key>>8 == kerberosTokenTag {
		// Sarama, like clients from before the handshake, begins with its ticket.
		if _, err := l.Begin(security.GSSAPI, true); err != nil {
			return l.Fail(err)
		}
	}
	expected := key == kmsg.SASLAuthenticate
	if a.exchange == nil {
		expected = key == kmsg.ApiVersions || key == kmsg.SASLHandshake
	}
	a.requests++
	switch limit := l.service.Listeners.Get(l.conn.Listener).MaxRequestBytes(l.mechanism); {
	case !expected && !a.bare:
		return network.Refuse("request before login", "%s; check the client's security.protocol", key.Name())
	case size > limit:
		return network.Refuse("request too large", "%d bytes before login, and sasl.server.max.receive.size is %d", size, limit)
	case key == kmsg.ApiVersions && size > maxGreetingBytes:
		return network.Refuse("request too large", "%d bytes of ApiVersions before login, and the limit is %d", size, maxGreetingBytes)
	case a.requests > maxLoginRequests:
		return network.Refuse("request before login", "more than %d of them", maxLoginRequests)
	}
	return nil
}

// Begin takes a handshake, and returns the listener's mechanisms even if it refuses this one.
func (l *SASL) Begin(mechanism string, bare bool) (offered []string, err error) {
	listener := l.service.Listeners.Get(l.conn.Listener)
	offered = listener.Mechanisms()
	exchange, maxSession, enabled := listener.Begin(mechanism, l.service.Accounts)
	if !enabled || l.mechanism != "" && l.mechanism != mechanism {
		return offered, fmt.Errorf("mechanism %.40q is not enabled, or is not that of the first login", mechanism)
	}
	if l.attempt == nil {
		l.attempt = &attempt{stopTimer: l.service.startTimer(l.conn)}
	}
	l.mechanism = mechanism
	l.attempt.exchange, l.attempt.maxSession, l.attempt.bare = exchange, maxSession, bare
	l.conn.ExpectBareFrames(bare)
	return offered, nil
}

// Step answers one message of the mechanism. The last sets the connection's principal.
func (l *SASL) Step(message []byte) (reply []byte, err error) {
	if l.attempt.refusal != nil {
		return nil, l.attempt.refusal
	}
	reply, identity, err := l.attempt.exchange.Step(l.conn.Context(), message)
	if err != nil && len(reply) > 0 {
		l.conn.Refused(l.Fail(err)) // many clients hang up at this reply
		l.attempt.refusal = err
		return reply, nil
	}
	if identity == nil {
		return reply, err
	}
	if again := !l.expires.IsZero(); again && identity.Principal != l.conn.Principal {
		return nil, fmt.Errorf("%.100q cannot log in again as %.100q", l.conn.Principal, identity.Principal)
	}
	proved := account.Login{Identity: *identity, Mechanism: l.mechanism, OfBroker: l.service.mayBeBroker(l.conn, identity.Principal)}
	if err := l.service.Logins.Add(l.conn, proved); err != nil {
		return nil, err
	}
	l.attempt.stopTimer()
	l.proved, l.expires = proved, identity.SessionEnd(l.attempt.maxSession)
	l.attempt = nil
	l.conn.Principal = identity.Principal
	l.conn.ExpectBareFrames(false)
	l.service.Logger.Debug("logged in", "principal", errcode.Clip(identity.Principal), "mechanism", l.mechanism, "peer", l.conn.Peer)
	return reply, nil
}

// Fail returns the error that ends the connection. It takes its time, to slow down guessing and clients that retry at once.
func (l *SASL) Fail(cause error) error {
	if !l.Proving() || l.attempt.refusal == nil {
		_ = sched.Sleep(l.conn.Context(), l.service.FailureDelay) // the connection ends either way
	}
	return &network.RefusalError{Cause: "login failed", Detail: cause}
}

// Unwatched keeps the connection open during serve even if the login is revoked, and checks it afterwards.
func (l *SASL) Unwatched(serve func() error) error {
	l.service.Logins.Remove(l.conn)
	if err := serve(); err != nil {
		return err
	}
	return l.service.Logins.Add(l.conn, l.proved)
}

// Close follows the end of the connection.
func (l *SASL) Close() {
	if l == nil {
		return
	}
	if l.attempt != nil {
		l.attempt.stopTimer()
	}
	l.service.Logins.Remove(l.conn)
}
