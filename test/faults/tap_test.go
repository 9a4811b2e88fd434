//go:build integration && linux

package faults

import (
	"context"
	"encoding/binary"
	"net"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// observer is shown a request before it is sent. If it returns a function, that is given
// the answer before the client sees it, or nil when the connection is closed without one.
type observer func(broker string, request kmsg.Request) (ended func(kmsg.Response))

// tapped shows an observer the calls that a client makes by itself, of which franz-go tells too little.
func tapped(t *testing.T, observe observer) kgo.Opt {
	t.Helper()
	return kgo.Dialer(func(ctx context.Context, network, broker string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, broker)
		if err != nil {
			return nil, err
		}
		return &tap{Conn: conn, t: t, broker: broker, observe: observe, awaited: map[uint32]awaitedAnswer{}}, nil
	})
}

type tap struct {
	net.Conn
	t       *testing.T
	broker  string
	observe observer

	mu             sync.Mutex // guards the fields below
	sent, received frames
	awaited        map[uint32]awaitedAnswer // by correlation id
	closed         bool
}

type awaitedAnswer struct {
	response kmsg.Response
	ended    func(kmsg.Response)
}

// frames holds the bytes of a stream that do not yet make a whole message.
type frames []byte

func (f *frames) add(data []byte, whole func(frame []byte)) {
	for *f = append(*f, data...); len(*f) >= 4; {
		end := 4 + int(binary.BigEndian.Uint32(*f))
		if len(*f) < end {
			return
		}
		whole((*f)[4:end])
		*f = (*f)[end:]
	}
}

func (c *tap) Write(data []byte) (int, error) {
	if !c.show(&c.sent, data, c.request) {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(data)
}

func (c *tap) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	if !c.show(&c.received, data[:n], c.answer) {
		return 0, net.ErrClosed
	}
	return n, err
}

func (c *tap) show(stream *frames, data []byte, whole func([]byte)) (open bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		stream.add(data, whole)
	}
	return !c.closed
}

func (c *tap) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, call := range c.awaited {
		call.ended(nil)
	}
	c.closed, c.awaited = true, nil
	return c.Conn.Close()
}

func (c *tap) request(frame []byte) {
	request := kmsg.RequestForKey(int16(binary.BigEndian.Uint16(frame)))
	request.SetVersion(int16(binary.BigEndian.Uint16(frame[2:])))
	const throughClientIDLength = 10
	c.decode(request, frame[throughClientIDLength+binary.BigEndian.Uint16(frame[8:]):])
	if ended := c.observe(c.broker, request); ended != nil {
		c.awaited[binary.BigEndian.Uint32(frame[4:])] = awaitedAnswer{request.ResponseKind(), ended}
	}
}

func (c *tap) answer(frame []byte) {
	id := binary.BigEndian.Uint32(frame)
	if call, ok := c.awaited[id]; ok {
		delete(c.awaited, id)
		c.decode(call.response, frame[4:])
		call.ended(call.response)
	}
}

type message interface {
	IsFlexible() bool
	ReadFrom([]byte) error
}

func (c *tap) decode(m message, body []byte) {
	if m.IsFlexible() {
		body = body[1:] // the header has no tags
	}
	if err := m.ReadFrom(body); err != nil {
		c.t.Errorf("decoding a %T: %v", m, err)
	}
}
