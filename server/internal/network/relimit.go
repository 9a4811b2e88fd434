package network

import "net/netip"

// LimitConnections replaces the limits on the number of connections. Those that are open stay so.
func (s *Server) LimitConnections(total, perIP int, perIPOverrides map[netip.Addr]int, perListener func(name string) int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limits.MaxConnections, s.limits.MaxConnectionsPerIP, s.limits.PerIPOverrides = total, perIP, perIPOverrides
	for _, l := range s.listeners {
		l.MaxConnections = perListener(l.Name)
	}
}
