package quota

import (
	"context"
	"math"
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
