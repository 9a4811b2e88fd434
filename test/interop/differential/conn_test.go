//go:build integration

package differential

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// conn is a client that adds nothing of its own: no negotiation, routing or
// retries. Once the broker has hung up, the next request dials again.
type conn struct {
	*script
	addr     string
	clientID string
	login    func(*conn) // nil on a plaintext listener

	socket         net.Conn
	sent, received int32 // correlation ids
}

func (s *script) dial(addr string) *conn {
	c := &conn{script: s, addr: addr, clientID: "differential"}
	s.conns = append(s.conns, c)
	return c
}

func (c *conn) hangUp() {
	if c.socket != nil {
		_ = c.socket.Close() // nothing is left to deliver
		c.socket = nil
	}
}

func (c *conn) connect() {
	if c.socket != nil {
		return
	}
	socket, err := net.Dial("tcp", c.addr)
	harness.Check(c.t, err)
	c.socket, c.received = socket, c.sent
	if c.login != nil {
		c.login(c)
	}
}

func (c *conn) writeFrame(payload []byte) {
	c.connect()
	harness.Check(c.t, c.socket.SetDeadline(time.Now().Add(harness.Patience)))
	_, _ = c.socket.Write(kbin.AppendBytes(nil, payload)) // readFrame notices a broker that has hung up
}

// readFrame returns false if the broker hangs up instead.
func (c *conn) readFrame(awaited string) ([]byte, bool) {
	var size uint32
	err := binary.Read(c.socket, binary.BigEndian, &size)
	frame := make([]byte, size)
	if err == nil {
		_, err = io.ReadFull(c.socket, frame)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.fatalf("no reply to %s", awaited)
	}
	if err != nil {
		c.hangUp()
	}
	return frame, err == nil
}

// send writes a request at the version that it carries.
func (c *conn) send(req kmsg.Request) {
	c.connect()
	c.sent++
	if fetch, ok := req.(*kmsg.FetchRequest); ok && fetch.Version < 15 {
		older := *fetch
		older.ReplicaState, req = kmsg.NewFetchRequestReplicaState(), &older // which kmsg writes even where it does not belong
	}
	frame := kbin.AppendInt32(kbin.AppendInt16(kbin.AppendInt16(nil, req.Key()), req.GetVersion()), c.sent)
	if req.Key() != kmsg.ControlledShutdown.Int16() || req.GetVersion() > 0 {
		frame = kbin.AppendString(frame, c.clientID)
	}
	if req.IsFlexible() {
		frame = append(frame, 0)
	}
	frame, err := wire.AppendBody(frame, req)
	harness.Check(c.t, err)
	c.writeFrame(frame)
}

// receive returns the reply to the oldest request, or nil if the broker hangs up instead.
func (c *conn) receive(req kmsg.Request) kmsg.Response {
	frame, ok := c.readFrame(title(req))
	if !ok {
		return nil
	}
	c.received++
	resp := req.ResponseKind()
	body, ok := bytes.CutPrefix(frame, wire.AppendResponseHeader(nil, kmsg.Key(req.Key()), c.received, resp.IsFlexible()))
	if !ok {
		c.fatalf("the reply to %s has the wrong header: %.16x", title(req), frame)
	}
	if resp.Key() == kmsg.ApiVersions.Int16() && req.GetVersion() > c.newest[kmsg.ApiVersions] {
		resp.SetVersion(0) // KIP-511
	}
	if err := resp.ReadFrom(body); err != nil {
		c.fatalf("the reply to %s does not decode: %v", title(req), err)
	}
	return resp
}

func (c *conn) exchange(req kmsg.Request) kmsg.Response {
	c.send(req)
	return c.receive(req)
}
