package network

import (
	"net/netip"
	"time"

	"github.com/millrace-broker/millrace/internal/sched"
)

// Pacer holds new connections to their rates. It must be safe for concurrent use.
type Pacer interface {
	// AdmitAddress counts a connection, or returns how long to hold it before it is closed unread.
	AdmitAddress(ip netip.Addr) time.Duration
	// Accepted counts a connection, and returns how long its listener must wait before the next.
	Accepted(listener string, exempt bool) time.Duration
}

// Pace must come before Serve.
func (s *Server) Pace(pacer Pacer) { s.pacer = pacer }

// pace returns how long a connection that is over its address's rate is held, or how long the next must wait.
func (s *Server) pace(c *Conn, l *listener) (hold, wait time.Duration) {
	if s.pacer == nil {
		return 0, 0
	}
	hold = s.pacer.AdmitAddress(c.Peer.Addr())
	if hold > 0 {
		return hold, 0
	}
	return 0, s.pacer.Accepted(l.Name, l.Exempt)
}

// refuseAfter holds the connection first, which slows a client that would try again at once.
func (c *Conn) refuseAfter(hold time.Duration) error {
	_ = sched.Sleep(c.ctx, hold) // the connection ends either way
	refusal := Refuse("too many new connections from one address", "its connection_creation_rate is used up")
	c.End(refusal)
	return refusal
}

// Pause stops the reading for d, once the requests that have already arrived are
// answered. Only the connection's goroutine calls it.
func (c *Conn) Pause(d time.Duration) {
	// A paused connection does not notice that its peer has left.
	if idle := c.in.limits.IdleTimeout; idle > 0 {
		d = min(d, idle)
	}
	if until := time.Now().Add(d); until.After(c.pausedUntil) {
		c.pausedUntil = until
	}
}

func (c *Conn) awaitPause() {
	if c.pausedUntil.IsZero() {
		return
	}
	c.in.shed()
	_ = sched.Sleep(c.ctx, time.Until(c.pausedUntil)) // the next read finds out
	c.pausedUntil = time.Time{}
}
