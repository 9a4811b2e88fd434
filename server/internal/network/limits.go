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
	// MaxHandlingBytes bounds what connections Reserve, MaxUnreadBytes the replies that wait for their
	// peers, and MaxWaitingBytes those that wait for anything else. Not positive means no bound.
	// Other brokers have a fifth of MaxHandlingBytes on top, to themselves.
	MaxHandlingBytes, MaxUnreadBytes, MaxWaitingBytes int64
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
	// DiskStalled, if set, reports whether requests may be waiting for a disk that does not answer.
	DiskStalled func() bool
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

// Connections returns how many connections each listener has.
func (s *Server) Connections() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := make(map[string]int, len(s.listeners))
	for _, l := range s.listeners {
		counts[l.Name] = s.counts.perListener[l.Name]
	}
	return counts
}

// connCounts counts open connections against the limits. The server's mutex guards it.
type connCounts struct {
	conns       map[*Conn]struct{}
	perIP       map[netip.Addr]int
	perListener map[string]int
}

func newConnCounts() connCounts {
	return connCounts{map[*Conn]struct{}{}, map[netip.Addr]int{}, map[string]int{}}
}

// add counts c, unless that would pass a limit.
func (n *connCounts) add(c *Conn, limits *Limits, endpoint *Endpoint) *RefusalError {
	ip := c.Peer.Addr()
	perIP, overridden := limits.PerIPOverrides[ip]
	if !overridden {
		perIP = limits.MaxConnectionsPerIP
	}
	if n.perIP[ip] >= perIP {
		return Refuse("too many connections from one address", "max.connections.per.ip allows it %d", perIP)
	}
	if len(n.conns) >= limits.MaxConnections && !endpoint.Exempt {
		return Refuse("too many connections", "max.connections is %d", limits.MaxConnections)
	}
	if limit := limits.socketsFor(endpoint); limit > 0 && len(n.conns) >= limit {
		return Refuse("too many connections", "%d are all that the limit on open files leaves room for; "+
			"raise it (ulimit -n), or lower millrace.log.max.open.files", limit)
	}
	if limit := endpoint.MaxConnections; limit > 0 && n.perListener[c.Listener] >= limit {
		return Refuse("too many connections", "max.connections is %d for this listener", limit)
	}
	n.perListener[c.Listener]++
	n.conns[c] = struct{}{}
	n.perIP[ip]++
	return nil
}

func (n *connCounts) remove(c *Conn) {
	delete(n.conns, c)
	n.perListener[c.Listener]--
	ip := c.Peer.Addr()
	n.perIP[ip]--
	if n.perIP[ip] == 0 {
		delete(n.perIP, ip)
	}
}
