package network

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
