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

const (
	// maxHandshakeBytes bounds what a peer may send without any data in it, which crypto/tls would
	// buffer. It is twice what Java accepts as a chain of certificates.
	maxHandshakeBytes = 64 << 10
	// plainSixteenths of a scratch buffer are encrypted for one write. Once sealed, they fit its second half.
	plainSixteenths = 7
)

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
	if t.sealed = nil; err != nil || len(sealed) == 0 {
		return err
	}
	return t.socket.sendBuffers([][]byte{sealed}, false, t.timeout)
}

// flushTLS sends the replies through one scratch buffer, however large their file ranges are.
func (w *Writer) flushTLS() error {
	size := len(w.buf)
	for _, s := range w.splices {
		size += s.data.Len()
	}
	// No larger than the replies need, or each stranger's login would take a whole one.
	w.takeScratch(min(scratchBytes, roundUp(size*16/plainSixteenths+1)))
	sent := 0
	for _, s := range w.splices {
		if err := w.encrypt(s.at-sent, copier(w.buf[sent:]).ReadAt); err != nil {
			return err
		}
		if err := w.encrypt(s.data.Len(), s.data.ReadAt); err != nil {
			return err
		}
		sent = s.at
	}
	if err := w.encrypt(len(w.buf)-sent, copier(w.buf[sent:]).ReadAt); err != nil {
		return err
	}
	return w.sendScratch()
}

type copier []byte

func (c copier) ReadAt(p []byte, from int64) (int, error) { return copy(p, c[from:]), nil }

func (w *Writer) encrypt(size int, readAt func([]byte, int64) (int, error)) error {
	sealBytes := len(w.scratch.bytes) / 16 * plainSixteenths
	for done := 0; done < size; {
		part := w.scratch.bytes[w.used:min(sealBytes, w.used+size-done)]
		if n, err := readAt(part, int64(done)); n < len(part) {
			return &RefusalError{Cause: causeUnreadable, Detail: fmt.Errorf("read records: %w", err)}
		}
		done += len(part)
		if w.used += len(part); w.used < sealBytes {
			continue
		}
		if err := w.sendScratch(); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) sendScratch() error {
	plain := w.scratch.bytes[:w.used]
	w.used = 0
	return w.tls.send(plain, w.scratch.bytes[len(w.scratch.bytes)/2:])
}
