package api

import (
	"context"
	"time"
)

// firstUpdateWait is how long a broker that has just started holds a
// request back, rather than say that the cluster has no brokers or topics.
const firstUpdateWait = 2 * time.Second

// awaitFirstUpdate lets pass handshakes and the requests that run the cluster, which bring that update.
func (s *Server) awaitFirstUpdate(c *call) {
	updated := func() bool { return len(s.Metadata.Brokers()) > 0 }
	if c.inProcess || c.rule == anyone || c.rule == brokersOnly || updated() {
		return
	}
	ctx, cancel := context.WithTimeout(c.ctx, firstUpdateWait)
	defer cancel()
	began := time.Now()
	_ = s.Metadata.Await(ctx, updated) // clients retry an empty answer
	c.stopwatch.discount(time.Since(began))
}
