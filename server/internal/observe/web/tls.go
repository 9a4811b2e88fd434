package web

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync/atomic"
)

// tlsHandshakeRecord is the first byte from a TLS client. No HTTP method begins with it.
const tlsHandshakeRecord = 0x16

// UseTLS has the listener take TLS beside plain HTTP, so that health probes need no certificate.
// Each new connection gets the certificate, the versions and the ciphers that current returns.
func (s *Server) UseTLS(current func() *tls.Config) {
	s.listener.tls.Store(&tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config := current().Clone()
		config.ClientAuth = tls.NoClientCert // callers log in with passwords
		return config, nil
	}})
}

// dualListener accepts connections that may or may not begin with a TLS handshake.
type dualListener struct {
	net.Listener
	tls atomic.Pointer[tls.Config] // nil without TLS
}

func (l *dualListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	config := l.tls.Load()
	if err != nil || config == nil {
		return conn, err
	}
	return &dualConn{Conn: conn, config: config}, nil
}

// dualConn finds out at its first read whether it carries TLS, so a silent client holds up nobody
// else. It closes without TLS's farewell, for which a client that has hung could keep us waiting.
type dualConn struct {
	net.Conn
	config *tls.Config
	stream net.Conn // nil until the first byte has come
}

func (c *dualConn) Read(p []byte) (int, error) {
	if c.stream == nil {
		first := make([]byte, 1)
		if _, err := io.ReadFull(c.Conn, first); err != nil {
			return 0, err
		}
		c.stream = &unreadConn{c.Conn, first}
		if first[0] == tlsHandshakeRecord {
			c.stream = tls.Server(c.stream, c.config)
		}
	}
	return c.stream.Read(p)
}

func (c *dualConn) Write(p []byte) (int, error) {
	if c.stream == nil {
		return 0, io.ErrClosedPipe // nothing was asked
	}
	return c.stream.Write(p)
}

// unreadConn gives back bytes that were read from it already.
type unreadConn struct {
	net.Conn
	unread []byte
}

func (c *unreadConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

type connKey struct{}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

func overTLS(r *http.Request) bool {
	conn, dual := r.Context().Value(connKey{}).(*dualConn)
	if !dual {
		return false
	}
	_, secured := conn.stream.(*tls.Conn)
	return secured
}
