package network

import (
	"slices"
	"time"
)

// StopAccepting closes the listeners, and gives connections that are younger than grace time for their first request
// after ApiVersions. franz-go takes a connection that ends before that one is answered for a wrong security setting,
// and fails its records instead of trying again.
func (s *Server) StopAccepting(grace time.Duration) {
	const pollInterval = 5 * time.Millisecond
	s.closeListeners()
	isNewcomer := func(c *Conn) bool { return time.Since(c.opened) < grace && (c.turn.completed() < 2 || c.Parked()) }
	for {
		time.Sleep(pollInterval) // first, for a connection that was being accepted just then
		if !slices.ContainsFunc(s.connections(), isNewcomer) {
			return
		}
	}
}
