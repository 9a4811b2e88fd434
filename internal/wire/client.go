package wire

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// firstReadBytes is what a response's size prefix alone can make us allocate.
const firstReadBytes = 64 << 10

// ClientOptions says how to reach one broker.
type ClientOptions struct {
	Dial     func(context.Context) (net.Conn, error)
	ClientID string
	// Timeout bounds one request, from dialling to the end of its response.
	Timeout time.Duration
	// ReuseBuffer makes the byte fields of a response valid only until the next request.
	ReuseBuffer bool
	// AskVersions begins each connection with ApiVersions. A request that is too
	// new for the broker then fails with [kerr.UnsupportedVersion], and is not sent.
	AskVersions bool
}

// Client sends requests to one broker, one at a time, at the version that each
// request carries. After a failure the next request dials again.
type Client struct {
	options ClientOptions
	closed  context.Context
	close   context.CancelFunc

	// mu is held for a whole request, and guards the fields below.
	mu            sync.Mutex
	conn          net.Conn
	versions      *kmsg.ApiVersionsResponse // of conn, if asked for
	correlationID int32
	out, in       []byte
}

// NewClient returns a client that dials when it is first used.
func NewClient(options ClientOptions) *Client {
	c := &Client{options: options}
	c.closed, c.close = context.WithCancel(context.Background())
	return c
}

// Request sends req and waits for its response. After an error the broker may
// or may not have acted on it.
func (c *Client) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Err() != nil {
		return nil, net.ErrClosed
	}
	ctx, cancel := context.WithTimeout(ctx, c.options.Timeout)
	defer cancel()
	defer context.AfterFunc(c.closed, cancel)()

	resp, err := c.exchange(ctx, req)
	if err != nil {
		if !errors.Is(err, kerr.UnsupportedVersion) {
			c.hangUpLocked()
		}
		// When ctx has ended, err only says that we closed the connection.
		return nil, fmt.Errorf("%s request: %w", kmsg.NameForKey(req.Key()), cmp.Or(ctx.Err(), err))
	}
	return resp, nil
}

// Close interrupts a request in flight and refuses later ones.
func (c *Client) Close() {
	c.close()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hangUpLocked()
}

func (c *Client) hangUpLocked() {
	if c.conn != nil {
		_ = c.conn.Close() // nothing is left to deliver
		c.conn = nil
	}
}

func (c *Client) exchange(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	if c.conn == nil {
		conn, err := c.options.Dial(ctx)
		if err != nil {
			return nil, err
		}
		c.conn, c.versions = conn, nil
	}
	conn := c.conn
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer func() {
		if !stop() {
			c.conn = nil
		}
	}()

	if c.options.AskVersions {
		if err := c.checkVersion(req); err != nil {
			return nil, err
		}
	}
	return c.roundTrip(req)
}

func (c *Client) checkVersion(req kmsg.Request) error {
	if c.versions == nil {
		resp, err := c.roundTrip(kmsg.NewPtrApiVersionsRequest())
		if err != nil {
			return err
		}
		versions := resp.(*kmsg.ApiVersionsResponse)
		if versions.ErrorCode != 0 {
			return fmt.Errorf("%w: error %d in answer to ApiVersions v0", ErrMalformed, versions.ErrorCode)
		}
		c.versions = versions
	}
	for _, api := range c.versions.ApiKeys {
		if api.ApiKey == req.Key() && api.MaxVersion >= req.GetVersion() {
			return nil
		}
	}
	return kerr.UnsupportedVersion
}

func (c *Client) roundTrip(req kmsg.Request) (kmsg.Response, error) {
	if err := c.send(req); err != nil {
		return nil, err
	}
	frame, err := c.receive()
	if err != nil {
		return nil, err
	}
	correlationID, body, err := readResponseHeader(frame, kmsg.Key(req.Key()), req.IsFlexible())
	if err != nil {
		return nil, err
	}
	if correlationID != c.correlationID {
		return nil, fmt.Errorf("%w: response %d answers request %d", ErrMalformed, correlationID, c.correlationID)
	}
	resp := req.ResponseKind()
	if err := resp.ReadFrom(body); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return resp, nil
}

func (c *Client) send(req kmsg.Request) error {
	c.correlationID++
	out := kbin.AppendInt32(c.out[:0], 0) // the size, once it is known
	out = kbin.AppendInt16(out, req.Key())
	out = kbin.AppendInt16(out, req.GetVersion())
	out = kbin.AppendInt32(out, c.correlationID)
	if req.Key() != kmsg.ControlledShutdown.Int16() || req.GetVersion() != 0 {
		out = kbin.AppendString(out, c.options.ClientID)
	}
	out, err := AppendBody(encoding{req.IsFlexible()}.noTags(out), req)
	if err != nil {
		return err
	}
	binary.BigEndian.PutUint32(out, uint32(len(out)-4))
	if cap(out) <= firstReadBytes {
		c.out = out
	}
	_, err = c.conn.Write(out)
	return err
}

// receive reads one frame, with one call if it has all arrived.
func (c *Client) receive() ([]byte, error) {
	const prefixBytes, usualBytes = 4, 512
	frame := slices.Grow(c.in[:0], usualBytes)
	n, err := io.ReadAtLeast(c.conn, frame[:cap(frame)], prefixBytes)
	if err != nil {
		return nil, err
	}
	frame = frame[:n]
	size := prefixBytes + int(int32(binary.BigEndian.Uint32(frame)))
	if size < n { // nothing else was asked for
		return nil, fmt.Errorf("%w: %d bytes came for a response of size %d", ErrMalformed, n-prefixBytes, size-prefixBytes)
	}
	if frame, err = ReadUpTo(c.conn, frame, size); err != nil {
		return nil, err
	}
	if c.options.ReuseBuffer {
		c.in = frame
	}
	return frame[prefixBytes:], nil
}

// ReadUpTo appends to frame until it has size bytes. It grows with the bytes that arrive, not with the size that a peer claims.
func ReadUpTo(r io.Reader, frame []byte, size int) ([]byte, error) {
	for len(frame) < size {
		have := len(frame)
		frame = slices.Grow(frame, min(size-have, max(have, firstReadBytes)))
		frame = frame[:min(size, cap(frame))]
		if _, err := io.ReadFull(r, frame[have:]); err != nil {
			return nil, err
		}
	}
	return frame, nil
}
