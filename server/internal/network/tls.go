package network

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

// maxHandshakeBytes bounds what a peer may send without any data in it, which crypto/tls would
// buffer. It is twice what Java accepts as a chain of certificates.
const maxHandshakeBytes = 64 << 10

var errHandshakeTooLong = fmt.Errorf("the peer sent more than %d KiB of handshake", maxHandshakeBytes>>10)

// tlsStream encrypts a connection. To crypto/tls it is the socket: one that never blocks a read, so
// that the frame reader waits as it does without TLS, and that sends many records in one write.
type tlsStream struct {
	net.Conn
	secured *tls.Conn

	// Used only by the connection's goroutine.
	established bool
	dataless    int     // bytes read since the last that held data
	fd          uintptr // valid during read

	// The reading goroutine writes too: alerts, and answers to key updates.
	mu      sync.Mutex // guards the fields below; taken after the locks of secured
	socket  *socketWriter
	timeout time.Duration
	sealed  []byte // if not nil, it collects the records
}

// StartTLS does the server's handshake, before anything else is read, and returns the peer's certificate if it showed one.
func (c *Conn) StartTLS(config *tls.Config) (*x509.Certificate, error) {
	t := &tlsStream{Conn: c.tcp, socket: &c.out.socket, timeout: c.out.timeout}
	t.secured = tls.Server(t, config)
	err := t.secured.Handshake()
	if _, notTLS := errors.AsType[tls.RecordHeaderError](err); notTLS {
		return nil, Refuse("plaintext on a TLS listener", "check the client's security.protocol")
	}
	if err != nil && t.dataless == 0 {
		return nil, err // a probe of the port
	}
	if err != nil {
		return nil, Refuse("TLS handshake failed", "%.500v", err)
	}
	t.established, t.dataless, c.in.tls, c.out.tls = true, 0, t, t
	if chain := t.secured.ConnectionState().PeerCertificates; len(chain) > 0 {
		return chain[0], nil
	}
	return nil, nil
}

// read is read(2) on the decrypted stream.
func (t *tlsStream) read(fd uintptr, p []byte) (n int, err error) {
	t.fd = fd
	for n < len(p) && err == nil {
		var more int
		more, err = t.secured.Read(p[n:]) // one record at most
		if more > 0 {
			n, t.dataless = n+more, 0
		}
	}
	if n > 0 || errors.Is(err, io.EOF) {
		return n, nil // an error that lasts is met again by the next call
	}
	return 0, err
}

func (t *tlsStream) Read(p []byte) (n int, err error) {
	switch {
	case t.dataless >= maxHandshakeBytes:
		return 0, errHandshakeTooLong
	case !t.established:
		n, err = t.Conn.Read(p)
	default:
		// crypto/tls takes EAGAIN and EINTR as temporary, and later resumes the record.
		if n, err = readSocket(t.fd, p); n == 0 && err == nil {
			err = io.EOF
		}
	}
	t.dataless += n
	return n, err
}

func (t *tlsStream) Write(record []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sealed != nil {
		t.sealed = append(t.sealed, record...)
		return len(record), nil
	}
	return len(record), t.socket.sendBuffers([][]byte{record}, false, t.timeout)
}

// send encrypts plain into room, and writes that.
func (t *tlsStream) send(plain, room []byte) error {
	t.mu.Lock()
	t.sealed = room[:0]
	t.mu.Unlock()
	_, err := t.secured.Write(plain)
	t.mu.Lock()
	defer t.mu.Unlock()
	sealed := t.sealed
	t.sealed = nil
	if err != nil || len(sealed) == 0 {
		return err
	}
	return t.socket.sendBuffers([][]byte{sealed}, false, t.timeout)
}
