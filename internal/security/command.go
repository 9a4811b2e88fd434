package security

import (
	"context"
	"errors"
	"fmt"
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
	if cfg.TLS {
		settings := listenerTLSSettings(cfg.Shared, "")
		loaded, err := settings.load()
		if err != nil {
			return c, err
		}
		c.TLS = &ClientTLS{loaded, settings.checkHost}
	}
	if cfg.Mechanism == "" {
		return c, nil
	}
	modules, err := clientModules(cfg.Shared)
	if err != nil {
		return c, err
	}
	if c.Login = newLogin(&mechanism{name: cfg.Mechanism, modules: modules}); c.Login == nil {
		return c, errors.New("sasl.jaas.config must give a username and a password")
	}
	return c, nil
}

func clientModules(cfg *config.Broker) ([]loginModule, error) {
	text := config.SASLJAASConfig.Of(cfg)
	if text == "" {
		return readJAASSection(cfg, "KafkaClient")
	}
	modules, err := parseJAASModules(text)
	if err == nil {
		err = checkModules(modules)
	}
	if err != nil {
		return nil, fmt.Errorf("sasl.jaas.config: %w", err)
	}
	return modules, nil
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
