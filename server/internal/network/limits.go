package network

import (
	"net/netip"
	"time"
)

// Limits bound what peers can make the server hold.
type Limits struct {
	MaxRequestBytes int
	// MaxQueuedBytes bounds all request buffers together; not positive means no bound.
	MaxQueuedBytes int64
	// MaxHandlingBytes bounds what connections Reserve, and MaxUnreadBytes the
	// replies that wait for their peers. Not positive means no bound.
	MaxHandlingBytes, MaxUnreadBytes int64
	// MaxSockets is how many descriptors connections may take, on any listener; not positive means all.
	MaxSockets int
	// Pending replies that weigh MaxParked together stop a connection's reading.
	MaxParked           int
	MaxConnections      int
	MaxConnectionsPerIP int
	PerIPOverrides      map[netip.Addr]int
	// IdleTimeout closes a connection that sends no request or reads no reply.
	IdleTimeout time.Duration
	// StallTimeout closes one that stops in the middle of a request, or whose
	// request holds memory for that long while others wait for some.
	StallTimeout time.Duration
	// Socket buffer sizes; not positive leaves them to the kernel.
	SendBufferBytes, ReceiveBufferBytes int
}

// socketsFor keeps the last sixteenth for other brokers.
func (l *Limits) socketsFor(endpoint *Endpoint) int {
	if endpoint.Exempt {
		return l.MaxSockets
	}
	return l.MaxSockets - l.MaxSockets/16
}

// LimitConnections replaces the limits on the number of connections. Those that are open stay so.
func (s *Server) LimitConnections(total, perIP int, perIPOverrides map[netip.Addr]int, perListener func(name string) int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limits.MaxConnections, s.limits.MaxConnectionsPerIP, s.limits.PerIPOverrides = total, perIP, perIPOverrides
	for _, l := range s.listeners {
		l.MaxConnections = perListener(l.Name)
	}
}
