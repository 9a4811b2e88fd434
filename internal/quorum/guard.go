package quorum

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security"
)

// rereadInterval is how soon a renewed certificate or secret is used.
const rereadInterval = time.Minute

// Guard holds what secures the quorum's connections. It is safe for concurrent use.
type Guard struct {
	settings config.Quorum
	log      *slog.Logger

	mu          sync.Mutex // guards the fields below
	credentials Credentials
	read        time.Time
}

// Credentials have a Secret, Stores, or nothing if the quorum is open.
type Credentials struct {
	Secret *tls.Config
	Stores *security.Listener
}

func newGuard(settings config.Quorum, log *slog.Logger) (*Guard, error) {
	credentials, err := readCredentials(settings)
	if err != nil {
		return nil, err
	}
	return &Guard{settings: settings, log: log, credentials: credentials, read: time.Now()}, nil
}

func readCredentials(settings config.Quorum) (c Credentials, err error) {
	switch {
	case settings.SecretFile != "":
		secrets, err := settings.ReadSecrets()
		if err != nil {
			return c, err
		}
		var tickets []Ticket
		for _, secret := range secrets {
			tickets = append(tickets, Ticket(secret))
		}
		c.Secret, err = MutualTLS(tickets...)
		return c, err
	case settings.TLS != nil:
		var errs []error
		if c.Stores, errs = security.LoadListener(*settings.TLS); errs != nil {
			err = fmt.Errorf("the quorum's nodes know each other by their certificates, or else by millrace.quorum.secret.file: %w", errors.Join(errs...))
		}
	}
	return c, err
}

// Credentials returns those for a new connection.
func (g *Guard) Credentials() Credentials {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.read) > rereadInterval {
		g.read = time.Now()
		if next, err := readCredentials(g.settings); err != nil {
			g.log.Warn("the quorum keeps its former certificates or secret", "error", err)
		} else {
			g.credentials = next
		}
	}
	return g.credentials
}

// ServerTLS is nil if the quorum is open.
func (c Credentials) ServerTLS() *tls.Config {
	if c.Stores != nil {
		return c.Stores.TLS
	}
	return c.Secret
}

// secure does a client's handshake.
func (c Credentials) secure(ctx context.Context, conn net.Conn, host string) (net.Conn, error) {
	switch {
	case c.Stores != nil:
		return c.Stores.Connect(ctx, conn, host)
	case c.Secret != nil:
		secured := tls.Client(conn, c.Secret)
		return secured, secured.HandshakeContext(ctx)
	}
	return conn, nil
}
