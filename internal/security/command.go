package security

import (
	"context"
	"errors"
	"net"

	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/millrace-broker/millrace/internal/config"
)

// Client is how a command reaches brokers. The zero value stands for plain text without a login.
type Client struct {
	TLS   *ClientTLS     // nil for plain text
	Login sasl.Mechanism // nil for none
}

// NewClient reads the stores and the login that a client.properties names.
func NewClient(cfg *config.Client) (c Client, err error) {
	c.TLS, err = NewClientTLS(cfg.TLS)
	if err != nil || cfg.Mechanism == "" {
		return c, err
	}
	modules, err := readModules(cfg.JAAS, "sasl.jaas.config", "KafkaClient")
	if err != nil {
		return c, err
	}
	c.Login = newLogin(&mechanism{name: cfg.Mechanism, modules: modules})
	if c.Login == nil {
		return c, errors.New("sasl.jaas.config must give a username and a password")
	}
	return c, nil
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
