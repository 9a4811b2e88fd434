package load

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The newest versions that brokers other than Kafka serve too. Neither has tagged fields.
const produceVersion, fetchVersion = 7, 11

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID))

// conn pipelines requests. One goroutine may send while another receives.
type conn struct {
	net.Conn
	sent int32

	replies  *bufio.Reader
	reply    []byte
	received int32
	// renewed is when the deadline was last moved, which is too dear to do for every reply.
	renewed time.Time
}

func newConn(c net.Conn) *conn { return &conn{Conn: c, replies: bufio.NewReader(c)} }

func (c *conn) send(frame []byte) error {
	const correlationIDPosition = 8
	c.sent++
	binary.BigEndian.PutUint32(frame[correlationIDPosition:], uint32(c.sent))
	_, err := c.Write(frame)
	return err
}

// keepAlive has calls fail if the broker is silent from now for too long.
func (c *conn) keepAlive(now time.Time) error {
	if now.Sub(c.renewed) < time.Second {
		return nil
	}
	c.renewed = now
	return c.SetDeadline(now.Add(patience))
}

// receive decodes the next reply, which is valid until the one after it.
func (c *conn) receive(into interface{ UnsafeReadFrom([]byte) error }) error {
	const prefixBytes = 8
	prefix, err := c.replies.Peek(prefixBytes)
	if err != nil {
		return err
	}
	size, id := 4+int(binary.BigEndian.Uint32(prefix)), int32(binary.BigEndian.Uint32(prefix[4:]))
	if c.received++; size < prefixBytes || size > maxFrameBytes || id != c.received {
		return fmt.Errorf("a reply of %d bytes answers request %d, not %d", size, id, c.received)
	}
	c.reply = slices.Grow(c.reply[:0], size)[:size]
	if _, err := io.ReadFull(c.replies, c.reply); err != nil {
		return err
	}
	return into.UnsafeReadFrom(c.reply[prefixBytes:])
}
