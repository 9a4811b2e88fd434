package web

import (
	"net"
	"net/http"
	"slices"
	"sync"
)

const maxConnections = 64

// connections holds a Server to maxConnections. A newcomer displaces the connection that has been quiet
// for longest, as making it wait would let a few forgotten clients fail the health checks.
type connections struct {
	running *sync.WaitGroup

	mu   sync.Mutex
	open []connection // in the order of their last change of state
}

type connection struct {
	net.Conn
	busy bool // with a request
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := slices.IndexFunc(c.open, func(other connection) bool { return other.Conn == conn })
	if at >= 0 {
		c.open = slices.Delete(c.open, at, at+1)
	}
	switch state {
	case http.StateNew:
		c.running.Add(1)
		if len(c.open) == maxConnections {
			c.displaceLocked()
		}
		c.open = append(c.open, connection{Conn: conn})
	case http.StateActive, http.StateIdle:
		if at >= 0 {
			c.open = append(c.open, connection{conn, state == http.StateActive})
		}
	case http.StateClosed, http.StateHijacked:
		c.running.Done()
	}
}

func (c *connections) displaceLocked() {
	at := max(slices.IndexFunc(c.open, func(conn connection) bool { return !conn.busy }), 0)
	_ = c.open[at].Close() // its goroutine finds out
	c.open = slices.Delete(c.open, at, at+1)
}
