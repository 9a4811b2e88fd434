package api

import (
	"context"
	"time"
)

// firstUpdateWait is how long a broker that has just started holds a client's
// request back, rather than say that the cluster has no brokers or topics.
const firstUpdateWait = 2 * time.Second

// awaitFirstUpdate lets pass the requests that the controller needs to send that update.
func (s *Server) awaitFirstUpdate(c *call) {
	updated := func() bool { return len(s.Metadata.Brokers()) > 0 }
	if c.inProcess || c.rule == anyone || c.rule == brokersOnly || updated() {
		return
	}
	ctx, cancel := context.WithTimeout(c.ctx, firstUpdateWait)
	defer cancel()
	_ = s.Metadata.Await(ctx, updated) // clients retry an empty answer
}
