package security

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/wire"
)

const loginRequestTimeout = 30 * time.Second

const errNoPassword noLoginError = "a username and a password"

// passwordLogin is the [ownLogin] of PLAIN and SCRAM.
type passwordLogin struct {
	sasl.Mechanism
	user string
}

func (l passwordLogin) principal() string { return UserPrefix + l.user }

func (m SCRAM) loadLogin(s mechanismSettings, _ ownLogin) (ownLogin, error) {
	options, found := findLogin(s.modules, scramModule)
	if !found {
		return nil, errNoPassword
	}
	auth := scram.Auth{User: options["username"], Pass: options["password"]}
	auth.IsToken = strings.EqualFold(options["tokenauth"], "true")
	if m == SHA256 {
		return passwordLogin{auth.AsSha256Mechanism(), auth.User}, nil
	}
	return passwordLogin{auth.AsSha512Mechanism(), auth.User}, nil
}

// Connect secures a connection to this listener on another broker, and logs in. The
// result is for one request at a time, each in one Write. If it fails, conn is closed.
func (l *Listener) Connect(ctx context.Context, conn net.Conn, host string) (_ net.Conn, err error) {
	if l.client != nil {
		if conn, err = l.client.Handshake(ctx, conn, host); err != nil {
			return nil, err
		}
	}
	return Client{Login: l.login}.LogIn(ctx, conn, host)
}

// loggedIn is a connection that logs in again before its session ends (KIP-368).
type loggedIn struct {
	net.Conn
	mechanism sasl.Mechanism
	host      string
	renewAt   time.Time // zero for never
}

func (c *loggedIn) Write(request []byte) (int, error) {
	if !c.renewAt.IsZero() && time.Now().After(c.renewAt) {
		// Whoever gives up on the request closes the connection, which ends this too.
		if err := c.logIn(context.Background()); err != nil {
			return 0, err
		}
	}
	return c.Conn.Write(request)
}

func (c *loggedIn) logIn(ctx context.Context) error {
	began := time.Now()
	lifetime, err := c.converse(ctx, wire.NewClient(wire.ClientOptions{
		Dial: func(context.Context) (net.Conn, error) { return c.Conn, nil }, ClientID: "broker-login", Timeout: loginRequestTimeout,
	}))
	if err != nil {
		return fmt.Errorf("log in to %s with %s: %w", c.host, c.mechanism.Name(), err)
	}
	c.renewAt = time.Time{}
	if lifetime > 0 {
		c.renewAt = began.Add(lifetime - lifetime/8)
	}
	return nil
}

func (c *loggedIn) converse(ctx context.Context, broker kmsg.Requestor) (lifetime time.Duration, err error) {
	offer, err := (&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: c.mechanism.Name()}).RequestWith(ctx, broker)
	if err != nil {
		return 0, err
	}
	if err := kerr.ErrorForCode(offer.ErrorCode); err != nil {
		return 0, &MechanismError{err, offer.SupportedMechanisms}
	}
	session, message, err := c.mechanism.Authenticate(ctx, c.host)
	// A session may be done and still have a last message, as with GSSAPI. Only the reply to that tells the outcome.
	for done := false; err == nil && (!done || len(message) > 0); {
		var reply *kmsg.SASLAuthenticateResponse
		if reply, err = (&kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: message}).RequestWith(ctx, broker); err != nil {
			return 0, err
		}
		if err := kerr.ErrorForCode(reply.ErrorCode); err != nil {
			return 0, err
		}
		const longestMs = 1 << 40 // keeps the product below from overflowing
		lifetime = time.Duration(min(reply.SessionLifetimeMillis, longestMs)) * time.Millisecond
		if done {
			break
		}
		done, message, err = session.Challenge(reply.SASLAuthBytes)
	}
	return lifetime, err
}

// MechanismError is a broker's refusal of a SASL mechanism.
type MechanismError struct {
	code    error
	Offered []string
}

func (e *MechanismError) Error() string { return fmt.Sprintf("%v (it offers %q)", e.code, e.Offered) }
func (e *MechanismError) Unwrap() error { return e.code }

// Client is how a command reaches brokers. The zero value stands for plain text without a login.
type Client struct {
	TLS   *ClientTLS     // nil for plain text
	Login sasl.Mechanism // nil for none
}

// NewClient reads the stores and the login that a client.properties names.
func NewClient(cfg *config.Client) (c Client, err error) {
	c.TLS, err = NewClientTLS(cfg.TLS)
	if err != nil || cfg.SASL == nil {
		return c, err
	}
	entry, err := findMechanism(cfg.SASL.Name)
	if err != nil {
		return c, fmt.Errorf("sasl.mechanism is %w", err)
	}
	modules, err := readModules(cfg.SASL.JAAS, "sasl.jaas.config", "KafkaClient")
	if err != nil {
		return c, err
	}
	c.Login, err = entry.loadLogin(mechanismSettings{Mechanism: *cfg.SASL, modules: modules}, nil)
	return c, err
}

// LogIn logs in on conn, if c has a login. The result is for one request at a time, each in one Write, unless
// the broker never asks for the login to be repeated. If it fails, conn is closed.
func (c Client) LogIn(ctx context.Context, conn net.Conn, host string) (net.Conn, error) {
	if c.Login == nil {
		return conn, nil
	}
	session := &loggedIn{Conn: conn, mechanism: c.Login, host: host}
	if err := session.logIn(ctx); err != nil {
		_ = conn.Close() // a failed request has closed it already
		return nil, err
	}
	return session, nil
}
