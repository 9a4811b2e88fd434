package network

import "net/netip"

// Connections returns how many connections each listener has.
func (s *Server) Connections() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := make(map[string]int, len(s.listeners))
	for _, l := range s.listeners {
		counts[l.Name] = s.census.perListener[l.Name]
	}
	return counts
}

// census counts open connections against the limits. The server's mutex guards it.
type census struct {
	conns       map[*Conn]struct{}
	perIP       map[netip.Addr]int
	perListener map[string]int
}

func newCensus() census {
	return census{map[*Conn]struct{}{}, map[netip.Addr]int{}, map[string]int{}}
}

// add counts c, unless that would pass a limit.
func (n *census) add(c *Conn, limits *Limits, endpoint *Endpoint) *RefusalError {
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

func (n *census) remove(c *Conn) {
	delete(n.conns, c)
	n.perListener[c.Listener]--
	ip := c.Peer.Addr()
	if n.perIP[ip]--; n.perIP[ip] == 0 {
		delete(n.perIP, ip)
	}
}
