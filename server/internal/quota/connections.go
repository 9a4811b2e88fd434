package quota

import (
	"math"
	"sync"
	"time"
)

// Connections holds new connections to the rates of the broker and of its listeners.
type Connections struct {
	window Window

	mu      sync.Mutex         // guards buckets
	buckets map[string]*bucket // by listener, and the broker's under the empty name
}

// NewConnections returns Connections that allow bursts of a whole window.
func NewConnections(w Window) *Connections {
	return &Connections{window: w, buckets: map[string]*bucket{}}
}

// Charge counts a connection against a listener's rate, or with an empty name against the
// broker's, and returns how long the next must wait. math.MaxInt32 means no limit.
func (c *Connections) Charge(listener string, perSecond int) time.Duration {
	if perSecond == math.MaxInt32 {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.buckets[listener] == nil {
		c.buckets[listener] = &bucket{}
	}
	return c.buckets[listener].charge(c.window.bursty(float64(perSecond)), 1)
}
