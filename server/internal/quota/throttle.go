package quota

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/internal/sched"
)

// recheckInterval is how soon a wait notices a new rate.
const recheckInterval = time.Second

// Replication is a broker's throttles on copying logs.
type Replication struct{ Leader, Follower, LogDirs Throttle }

// Throttle is one rate of bytes for the whole broker. The zero value has no limit.
type Throttle struct{ current atomic.Pointer[limitedBucket] }

type limitedBucket struct {
	limit limit
	bucket
}

// Set changes the rate, which forgets debt and credit. math.MaxInt64 means no limit.
func (t *Throttle) Set(bytesPerSecond int64, w Window) {
	l := w.steady(float64(bytesPerSecond))
	if bytesPerSecond == math.MaxInt64 {
		t.current.Store(nil)
	} else if old := t.current.Load(); old == nil || old.limit != l {
		t.current.Store(&limitedBucket{limit: l})
	}
}

// Limited reports whether a rate is set.
func (t *Throttle) Limited() bool { return t.current.Load() != nil }

// Count charges bytes. Those of a transfer that cannot be held back may pass the
// rate for ever, so they run up no more than one window of debt.
func (t *Throttle) Count(bytes int, canBeHeld bool) {
	switch b := t.current.Load(); {
	case b == nil:
	case canBeHeld:
		b.charge(b.limit, float64(bytes))
	default:
		b.chargeWithinWindow(b.limit, float64(bytes))
	}
}

// Delay returns how long it is until more bytes may follow.
func (t *Throttle) Delay() time.Duration {
	b := t.current.Load()
	if b == nil {
		return 0
	}
	return b.debt(b.limit)
}

// Wait returns when more bytes may follow, or when ctx ends.
func (t *Throttle) Wait(ctx context.Context) error {
	for delay := t.Delay(); delay > 0; delay = t.Delay() {
		if sched.Sleep(ctx, min(delay, recheckInterval)) != nil {
			break
		}
	}
	return ctx.Err()
}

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
