package network

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"syscall"
	"time"
)

// After busyTurns without waiting, a connection lets the others run.
const busyTurns = 16

// Anonymous is the principal of a peer that has not said who it is.
const Anonymous = "User:ANONYMOUS"

// Session speaks the protocol on one connection. Its methods are called from
// the connection's goroutine; an error from any of them ends the connection.
type Session interface {
	// Admit judges a frame by its first bytes, before memory is spent on it.
	Admit(size int, key, version int16) error
	// Serve handles one frame, which stays valid until EndTurn returns.
	Serve(frame []byte) error
	// EndTurn follows the last of the frames that arrived together.
	EndTurn() error
	// Close releases what the session holds.
	Close()
}

// Conn is one accepted connection.
type Conn struct {
	// Listener is the name of the listener that accepted it.
	Listener string
	// Peer is the address of the other end.
	Peer netip.AddrPort
	// Serial counts from 1 in the order of acceptance, which the connections' goroutines need not keep.
	Serial uint64
	// Principal is who the peer has proved to be, as "User:name". Only the connection's goroutine uses it.
	Principal string

	ctx    context.Context
	cancel context.CancelCauseFunc
	opened time.Time
	tcp    *net.TCPConn
	raw    syscall.RawConn
	in     frameReader
	out    Writer
	parked parking
	// pausedUntil is zero unless the peer is throttled.
	pausedUntil time.Time
	reserved    reservation
	waiting     waitingPart // of the request being served
	first       firstRequest
	refusal     error // see Refused

	// turn lasts while the connection is not being read, because frames are being served.
	turn holdTimer
}

func (s *Server) newConn(tcp *net.TCPConn, listener string) (*Conn, error) {
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil, err
	}
	c := &Conn{Listener: listener, Peer: addrPort(tcp.RemoteAddr()), Principal: Anonymous, opened: time.Now(), tcp: tcp, raw: raw}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.in = frameReader{raw: raw, pool: &s.pool, limits: &s.limits, wantBytes: minBufferBytes}
	c.in.timeout.set, c.in.readStep = tcp.SetReadDeadline, c.in.readOnce
	c.out.pool, c.out.timeout = &s.pool, s.limits.IdleTimeout
	c.out.sendfileRefused = s.reportSendfileRefused
	c.out.socket.init(raw, tcp.SetWriteDeadline)
	c.out.socket.unsent.backlog, c.out.socket.unsent.abort = s.unread, c.End
	c.parked.held.of, c.waiting.of = &s.waiting, &s.waiting
	c.reserved.all, c.reserved.from = &s.allowances, s.allowances.clients
	c.parked.changed.L = &c.parked.mu
	c.parked.drain = c.drain
	return c, nil
}

func addrPort(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	peer := tcp.AddrPort()
	return netip.AddrPortFrom(peer.Addr().Unmap(), peer.Port())
}

// Context ends when the connection does.
func (c *Conn) Context() context.Context { return c.ctx }

// End ends the connection from any goroutine. The first cause given stands.
func (c *Conn) End(cause error) {
	c.cancel(cause)
	_ = c.tcp.Close() // a second close is the only likely failure
}

// Refused makes cause the reason for the connection's end, even if the peer hangs up first.
func (c *Conn) Refused(cause error) { c.refusal = cause }

// ExpectBareFrames says whether the next frames are SASL messages with no request around them. Admit gets no key for those.
func (c *Conn) ExpectBareFrames(bare bool) { c.in.bare = bare }

// WidenTurns says whether serving more frames together saves more than keeping them in the CPU's cache does.
func (c *Conn) WidenTurns(wide bool) { c.in.wide = wide }

// run serves the connection until it ends, and returns why it did.
func (c *Conn) run(session Session) error {
	c.in.admit = session.Admit
	err := c.serve(session)
	c.in.release()
	c.Unreserve()
	// Requests that came before the bad one, or before the peer half-closed, keep their replies.
	c.turn.begin()
	_ = c.Writer().Flush()
	c.End(cmp.Or(c.refusal, err))
	c.out.socket.unsent.sent()
	session.Close()
	return context.Cause(c.ctx)
}

func (c *Conn) serve(session Session) error {
	for busy := 0; ; busy++ {
		waited, err := c.in.fill(c.ctx)
		if err != nil {
			return err
		}
		if waited {
			busy = 0
		} else if busy >= busyTurns {
			busy = 0
			yield()
		}
		c.turn.begin()
		if err := c.takeTurn(session); err != nil {
			return err
		}
		c.turn.end()
		c.first.endTurn()
		c.awaitPause()
	}
}

func (c *Conn) takeTurn(session Session) error {
	c.in.serving.Store(c.in.buf)
	err := c.serveFrames(session)
	if endErr := session.EndTurn(); err == nil {
		err = endErr
	}
	c.in.serving.Store(nil)
	if err != nil {
		return err
	}
	if !c.Parked() {
		return c.out.Flush()
	}
	if c.parked.overdrawn {
		c.in.shed()
		c.awaitParkingRoom()
	}
	if limit := c.in.limits.MaxParked; c.parked.count() >= limit {
		c.in.shed()
		c.parked.waitBelow(limit)
	}
	return nil
}

func (c *Conn) serveFrames(session Session) error {
	for {
		frame, err := c.in.next()
		if frame == nil {
			return err
		}
		c.first.see(frame)
		err = session.Serve(frame)
		if c.parked.overdrawn && err == nil {
			c.awaitParkingRoom() // with its reservation, which is all that bounds the reply to a wide request
		}
		c.EndWait()
		c.Unreserve()
		if err != nil {
			return err
		}
	}
}

// Opened returns when the connection was accepted.
func (c *Conn) Opened() time.Time { return c.opened }

// PeerHungUp reports whether the peer has closed its end, though requests of its may still be unread.
func (c *Conn) PeerHungUp() bool { return peerHungUp(c.raw) }
