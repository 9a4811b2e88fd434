package oauth

import (
	"context"
	"sync"
	"time"

	"github.com/millrace-broker/millrace/internal/sched"
)

const (
	// minPause lies between two fetches, however many logins ask for one.
	minPause = time.Second
	// maxPause is where the pause stops doubling, for retries that no login waits for.
	maxPause = 10 * time.Second
	// optionalWait is how long a login waits for a fetch that it can do without.
	optionalWait = 2 * time.Second
)

// cache holds the last value that could be fetched.
type cache[T any] struct {
	fetch func(context.Context) (value *T, renewAt time.Time, err error)

	mu        sync.Mutex // guards the rest
	value     *T         // nil until a fetch succeeds
	renewAt   time.Time
	lastEnded time.Time
	backoff   time.Duration // zero unless the last fetch failed
	err       error         // of the last fetch
	reported  bool          // whether refresh has returned err
	done      chan struct{} // closed when the pending fetch ends; nil without one

	begun, ended int // counts of fetches
}

// inherit starts c, which is not in use yet, with what previous has fetched.
func (c *cache[T]) inherit(previous *cache[T]) {
	previous.mu.Lock()
	defer previous.mu.Unlock()
	c.value, c.renewAt, c.lastEnded = previous.value, previous.renewAt, previous.lastEnded
}

// peek returns the value, which may be nil, and whether the last fetch failed.
func (c *cache[T]) peek() (value *T, failing bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.value, c.err != nil
}

// await returns a value that suits. If there is none even after a fetch that began later than the call, it returns
// nil and that fetch's error, if any. All who wait share one fetch, so none can use up another's turn.
func (c *cache[T]) await(ctx context.Context, suits func(*T) bool) (*T, error) {
	c.mu.Lock()
	value, tooEarly := c.value, c.begun
	c.mu.Unlock()
	var tried *T
	for {
		if value != tried && suits(value) {
			return value, nil
		}
		tried = value
		done, err := c.fetchAfter(ctx, tooEarly, tried)
		if done == nil {
			return nil, err
		}
		select {
		case <-done:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		value, _ = c.peek()
	}
}

// fetchAfter returns what to wait for to get another value than tried. Once a fetch has ended whose number is above
// tooEarly, it returns nil and the error of that.
func (c *cache[T]) fetchAfter(ctx context.Context, tooEarly int, tried *T) (done <-chan struct{}, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.value != tried:
		ready := make(chan struct{})
		close(ready)
		return ready, nil
	case c.ended > tooEarly:
		return nil, c.err
	}
	c.startLocked(context.WithoutCancel(ctx)) // or a peer that hangs up would end the fetch for all
	return c.done, nil
}

// makeDue has value replaced as soon as possible, if it is still the one that is held.
func (c *cache[T]) makeDue(value *T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.value == value {
		c.renewAt = time.Time{}
	}
}

// startIfDue starts a fetch if one is due, and does not wait for it.
func (c *cache[T]) startIfDue(ctx context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := time.Now(); !now.Before(c.renewAt) && !now.Before(c.lastEnded.Add(c.backoff)) {
		c.startLocked(ctx)
	}
}

// refresh is startIfDue, and returns each failure of an earlier fetch once.
func (c *cache[T]) refresh(ctx context.Context) error {
	c.startIfDue(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reported {
		return nil
	}
	c.reported = true
	return c.err
}

func (c *cache[T]) startLocked(ctx context.Context) {
	if c.done == nil {
		c.done = make(chan struct{})
		go c.run(ctx, time.Until(c.lastEnded.Add(minPause)))
	}
}

func (c *cache[T]) run(ctx context.Context, pause time.Duration) {
	_ = sched.Sleep(ctx, pause) // if ctx has ended, the fetch fails
	c.mu.Lock()
	c.begun++
	c.mu.Unlock()

	value, renewAt, err := c.fetch(ctx)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended, c.lastEnded = c.begun, time.Now()
	c.err, c.reported = err, false
	if err == nil {
		c.value, c.renewAt, c.backoff = value, renewAt, 0
	} else {
		c.backoff = min(max(2*c.backoff, minPause), maxPause)
	}
	close(c.done)
	c.done = nil
}
