package harness

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// LateRequest is a request that is still in the network when its sender sees the connection reset.
type LateRequest struct {
	tb      testing.TB
	key     kmsg.Key
	mention []byte
	caught  atomic.Pointer[heldFrame]
}

// heldFrame is a request with the server's end of its connection, which stays open.
type heldFrame struct {
	frames        []byte // with the requests that came before it in the same read
	correlationID uint32
	server        net.Conn
}

// DelayRequest holds back the next request on any of the links that has the key and contains mention, and
// resets the sender's end of its connection. The request must be small enough to be read in one piece.
func DelayRequest(tb testing.TB, links []*Proxy, key kmsg.Key, mention string) *LateRequest {
	tb.Helper()
	late := &LateRequest{tb: tb, key: key, mention: []byte(mention)}
	for _, link := range links {
		link.late.Store(late)
	}
	tb.Cleanup(func() {
		if held := late.caught.Load(); held != nil {
			hangUp(held.server)
		}
	})
	return late
}

// catch reports whether it has taken over the data and the connection.
func (l *LateRequest) catch(data []byte, server net.Conn) bool {
	const throughCorrelationID = 12
	for rest := data; len(rest) >= throughCorrelationID; { // a client may send several requests at once
		size := 4 + int(binary.BigEndian.Uint32(rest))
		if size < throughCorrelationID || size > len(rest) {
			return false
		}
		frame := rest[:size]
		rest = rest[size:]
		if kmsg.Key(binary.BigEndian.Uint16(frame[4:])) == l.key && bytes.Contains(frame, l.mention) {
			held := heldFrame{bytes.Clone(data[:len(data)-len(rest)]), binary.BigEndian.Uint32(frame[8:]), server}
			return l.caught.CompareAndSwap(nil, &held)
		}
	}
	return false
}

// Deliver passes the request on, and waits until the server has answered it or closed the connection.
func (l *LateRequest) Deliver() {
	l.tb.Helper()
	held := l.caught.Load()
	if held == nil {
		l.tb.Fatalf("no %s about %s was sent", l.key.Name(), l.mention)
	}
	defer hangUp(held.server)
	if err := held.exchange(); errors.Is(err, os.ErrDeadlineExceeded) {
		l.tb.Fatalf("the late %s got no answer", l.key.Name())
	}
}

func (h *heldFrame) exchange() error {
	if err := h.server.SetDeadline(time.Now().Add(Patience)); err != nil {
		return err
	}
	if _, err := h.server.Write(h.frames); err != nil {
		return err
	}
	for { // answers to earlier requests may come first
		var header struct{ Size, CorrelationID uint32 }
		if err := binary.Read(h.server, binary.BigEndian, &header); err != nil {
			return err
		}
		if header.CorrelationID == h.correlationID {
			return nil
		}
		if _, err := io.CopyN(io.Discard, h.server, int64(header.Size)-4); err != nil {
			return err
		}
	}
}

// serverConn is a proxy's connection to its server. To the proxy it fails when a [LateRequest] takes it over.
type serverConn struct {
	net.Conn
	proxy     *Proxy
	takenOver atomic.Bool
}

func (c *serverConn) Write(data []byte) (int, error) {
	if late := c.proxy.late.Load(); late == nil || !late.catch(data, c.Conn) {
		return c.Conn.Write(data)
	}
	c.takenOver.Store(true)
	return 0, errors.Join(net.ErrClosed, c.SetReadDeadline(time.Now())) // which ends the proxy's wait for replies
}

func (c *serverConn) Close() error {
	if c.takenOver.Load() {
		return nil
	}
	return c.Conn.Close()
}
