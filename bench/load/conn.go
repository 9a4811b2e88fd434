package load

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
)

// The newest versions that brokers other than Kafka serve too. Neither has tagged fields.
const produceVersion, fetchVersion = 7, 11

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID))

// conn pipelines requests. One goroutine may send while another receives.
type conn struct {
	net.Conn
	patience time.Duration
	sent     int32

	replies  *bufio.Reader
	reply    []byte
	received int32
	// renewed is when the deadline was last moved, which is too costly to do for every reply.
	renewed time.Time
}

func (c *conn) send(frame []byte) error {
	const correlationIDPosition = 8
	c.sent++
	binary.BigEndian.PutUint32(frame[correlationIDPosition:], uint32(c.sent))
	_, err := c.Write(frame)
	return err
}

// keepAlive has calls fail if the broker is silent from now for too long.
func (c *conn) keepAlive(now time.Time) error {
	if now.Sub(c.renewed) < c.patience/64 {
		return nil
	}
	c.renewed = now
	return c.SetDeadline(now.Add(c.patience))
}

// receive decodes the next reply, which is valid until the one after it.
func (c *conn) receive(into interface{ UnsafeReadFrom([]byte) error }) error {
	const prefixBytes = 8
	prefix, err := c.replies.Peek(prefixBytes)
	if err != nil {
		return err
	}
	size, id := 4+int(binary.BigEndian.Uint32(prefix)), int32(binary.BigEndian.Uint32(prefix[4:]))
	if size < prefixBytes || size > maxFrameBytes {
		return fmt.Errorf("a reply claims to have %d bytes", size)
	}
	c.received++
	if id != c.received {
		return fmt.Errorf("a reply answers request %d, not %d", id, c.received)
	}
	if c.reply, err = wire.ReadUpTo(c.replies, c.reply[:0], size); err != nil {
		return err
	}
	return into.UnsafeReadFrom(c.reply[prefixBytes:])
}
