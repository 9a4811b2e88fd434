// Package quota holds clients, connections and replication to their rates.
//
// Every rate is a token bucket that may go into debt. Work is done first and
// charged after, and whoever did it then waits until the debt is paid, so the
// rate holds whatever the size of a request. Credit builds up for as long as
// Kafka's windows remember, which allows the same bursts.
//
// Without a quota, asking costs one atomic load. Everything here is safe for concurrent use.
package quota

import (
	"math"
	"sync"
	"time"
)

// Window is Kafka's way to size a burst: Count samples, each of length Size.
type Window struct {
	Count int
	Size  time.Duration
}

func (w Window) seconds() float64 { return float64(w.Count) * w.Size.Seconds() }

// limit is a rate, with the credit that a new bucket has and the most that one can have.
type limit struct{ perSecond, opening, capacity float64 }

// steady opens with one sample's credit, so that a transfer keeps to its rate from the start.
func (w Window) steady(perSecond float64) limit {
	return limit{perSecond, perSecond * w.Size.Seconds(), perSecond * w.seconds()}
}

// bursty opens with all the credit, for work that comes in bunches.
func (w Window) bursty(perSecond float64) limit {
	return limit{perSecond, perSecond * w.seconds(), perSecond * w.seconds()}
}

// bucket is given its limit with each call, so a changed quota applies at once.
type bucket struct {
	mu      sync.Mutex // guards the fields below
	balance float64
	at      time.Time
}

// charge takes amount, and returns how long the debt takes to pay.
func (b *bucket) charge(l limit, amount float64) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.refillLocked(l)
	b.balance -= amount
	return l.timeFor(-b.balance)
}

func (b *bucket) chargeWithinWindow(l limit, amount float64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.refillLocked(l)
	b.balance = min(b.balance, max(b.balance-amount, -l.capacity))
}

// debt is charge without an amount, except that an unused bucket does not begin to earn credit.
func (b *bucket) debt(l limit) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.at.IsZero() {
		b.refillLocked(l)
	}
	return l.timeFor(-b.balance)
}

// take takes amount only if it is there, and otherwise returns how long it will be.
func (b *bucket) take(l limit, amount float64) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.refillLocked(l)
	wait := l.timeFor(amount - b.balance)
	if wait == 0 {
		b.balance -= amount
	}
	return wait
}

func (b *bucket) refillLocked(l limit) {
	now := time.Now()
	if b.at.IsZero() {
		b.balance, b.at = l.opening, now
	}
	b.balance, b.at = min(l.capacity, b.balance+now.Sub(b.at).Seconds()*l.perSecond), now
}

func (b *bucket) idleFor() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return time.Since(b.at)
}

// timeFor rounds up to the protocol's milliseconds.
func (l limit) timeFor(amount float64) time.Duration {
	if amount <= 0 {
		return 0
	}
	return time.Duration(min(math.Ceil(1000*amount/l.perSecond), math.MaxInt32)) * time.Millisecond
}
