package zookeeper

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

// What link needs to know of ZooKeeper's protocol. Every frame starts with its
// length, and the rest is:
//
//	handshake reply  | protocol (4) | time-out in ms (4) | session id (8) | password |
//	request          | xid (4) | opcode (4) | body |
//	reply            | xid (4) | zxid (8) | error (4) | body |
const (
	lengthBytes       = 4
	minFrameBytes     = 16
	maxHandshakeBytes = 256
	maxReplyBytes     = 64 << 20 // a listing of 250,000 topics with the longest names
	opSetWatches      = 101
	minTimeoutMs      = 10
)

// link is a connection to one server. It shields the library, which waits
// minutes for a handshake, allocates whatever length a frame claims, and
// panics on a frame that is too short.
type link struct {
	net.Conn
	timeout time.Duration
	contact *contact
	report  func(error)
	login   *login // nil for none

	// When it reconnects, the library asks for the watch events since the last
	// zxid that it saw, but reads that zxid while replies may already be
	// raising it, and events would be lost. So replies are held back until the
	// request has been written.
	repliesReleased chan struct{}
	releaseReplies  func()

	// Used only by the goroutine that reads.
	in        *bufio.Reader
	greeted   bool
	greeting  []byte // what the library has yet to read of the handshake
	remaining int    // bytes of the current frame
}

func newLink(conn net.Conn, timeout time.Duration, restoresWatches bool, contact *contact, report func(error)) *link {
	l := &link{Conn: conn, timeout: timeout, contact: contact, report: report, in: bufio.NewReader(conn)}
	l.repliesReleased = make(chan struct{})
	l.releaseReplies = sync.OnceFunc(func() { close(l.repliesReleased) })
	if !restoresWatches {
		l.releaseReplies()
	}
	return l
}

// Write takes one whole frame.
func (l *link) Write(frame []byte) (int, error) {
	if len(frame) >= 12 && binary.BigEndian.Uint32(frame[4:]) != 0 && binary.BigEndian.Uint32(frame[8:]) == opSetWatches {
		l.releaseReplies() // the first test rules out the handshake, whose protocol is 0
	}
	return l.Conn.Write(frame)
}

func (l *link) Close() error {
	l.releaseReplies()
	return l.Conn.Close()
}

func (l *link) Read(p []byte) (n int, err error) {
	if !l.greeted {
		err = l.beginHandshake()
	} else if l.remaining == 0 && len(l.greeting) == 0 {
		err = l.beginReply()
	}
	if err == nil && len(l.greeting) > 0 {
		n = copy(p, l.greeting)
		l.greeting = l.greeting[n:]
	} else if err == nil {
		n, err = l.in.Read(p[:min(len(p), l.remaining)])
		l.remaining -= n
	}
	if err != nil {
		l.report(err)
	} else {
		l.contact.hear()
	}
	return n, err
}

func (l *link) beginHandshake() error {
	if err := l.SetReadDeadline(time.Now().Add(l.timeout)); err != nil {
		return err
	}
	frame, err := l.readFrame(maxHandshakeBytes)
	if err != nil {
		return fmt.Errorf("handshake: %w", err)
	}
	l.greeted, l.greeting = true, frame
	timeoutMs, sessionID := int32(binary.BigEndian.Uint32(frame[8:])), binary.BigEndian.Uint64(frame[12:])
	if sessionID == 0 { // the session has expired
		return nil
	}
	if timeoutMs < minTimeoutMs {
		return fmt.Errorf("handshake: the server grants a session of %d ms", timeoutMs)
	}
	l.contact.sessionTimeoutMs.Store(timeoutMs)
	if l.login == nil {
		return nil
	}
	return l.logIn()
}

func (l *link) beginReply() error {
	select {
	case <-l.repliesReleased:
	case <-time.After(l.timeout):
		return errors.New("the watches were not restored")
	}
	return l.beginFrame(maxReplyBytes)
}

func (l *link) beginFrame(limit uint32) error {
	prefix, err := l.in.Peek(lengthBytes)
	if err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(prefix)
	if size < minFrameBytes || size > limit {
		return fmt.Errorf("a frame that starts with %q claims %d bytes, not %d to %d: is this a ZooKeeper server?",
			prefix, size, minFrameBytes, limit)
	}
	l.remaining = lengthBytes + int(size)
	return nil
}

// readFrame returns a whole frame, its length included.
func (l *link) readFrame(limit uint32) ([]byte, error) {
	if err := l.beginFrame(limit); err != nil {
		return nil, err
	}
	frame := make([]byte, l.remaining)
	l.remaining = 0
	_, err := io.ReadFull(l.in, frame)
	return frame, err
}
