package network

import (
	"slices"
	"time"
)

const (
	// restPerConnection is about ten times what it takes to look at one, so a flood cannot keep a listener looking.
	restPerConnection = 10 * time.Microsecond
	// A listener waits up to departureTimeout for the connections that it has ended.
	departureTimeout, departurePollInterval = 100 * time.Millisecond, time.Millisecond
)

// departures frees the places of peers that have left, for a listener that would otherwise
// refuse a new one. A connection whose request waits is not read, and keeps its place until a sweep.
type departures struct {
	server   *Server
	nextLook time.Time
}

// clear ends the connections whose peers have left, and reports whether it looked for any.
func (d *departures) clear() bool {
	if time.Now().Before(d.nextLook) {
		return false
	}
	all := d.server.connections()
	var ended []*Conn
	for _, c := range all {
		if peerLeft(c.raw) {
			c.End(errPeerLeft)
			ended = append(ended, c)
		}
	}
	d.nextLook = time.Now().Add(time.Duration(len(all)) * restPerConnection)
	for began := time.Now(); slices.ContainsFunc(ended, d.server.counted) && time.Since(began) < departureTimeout; {
		time.Sleep(departurePollInterval)
	}
	return true
}

func (s *Server) counted(c *Conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, found := s.counts.conns[c]
	return found
}
