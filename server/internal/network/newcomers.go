package network

import (
	"encoding/binary"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// firstRequest follows a connection up to its first request other than ApiVersions, which a newer client sends twice.
type firstRequest struct {
	arrived bool // only the connection's goroutine uses it
	served  atomic.Bool
}

func (f *firstRequest) see(frame []byte) {
	f.arrived = f.arrived || len(frame) >= 2 && kmsg.Key(binary.BigEndian.Uint16(frame)) != kmsg.ApiVersions
}

func (f *firstRequest) endTurn() {
	if f.arrived && !f.served.Load() {
		f.served.Store(true)
	}
}

// StopAccepting closes the listeners, and gives connections that are younger than grace time for their first request
// after ApiVersions. franz-go takes a connection that ends before that one is answered for a wrong security setting,
// and fails its records instead of trying again.
func (s *Server) StopAccepting(grace time.Duration) {
	const pollInterval = 5 * time.Millisecond
	s.closeListeners()
	isNewcomer := func(c *Conn) bool { return time.Since(c.opened) < grace && (!c.first.served.Load() || c.Parked()) }
	for began := time.Now(); time.Since(began) < grace; time.Sleep(pollInterval) {
		// Until its goroutine ends, a listener may hold a connection that is not counted yet.
		if s.accepting.Load() == 0 && !slices.ContainsFunc(s.connections(), isNewcomer) {
			return
		}
	}
}
