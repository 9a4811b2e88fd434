package recordcmd

import (
	"sync"
	"time"

	"github.com/millrace-broker/millrace/internal/sched"
)

// counts say what became of the records that were sent.
type counts struct {
	sent, completed, delivered int64
	lastDelivered              int64 // the number of the last entry that was delivered
	failed                     int64 // the number of the first entry that failed
	failure                    error
}

// deliveryTracker counts records for the goroutines that send them, get their results, and wait for the end.
type deliveryTracker struct {
	changed sched.Signal // raised by close, and by each result after it

	mu sync.Mutex
	counts
	closed       bool      // no more may be sent
	lastProgress time.Time // when a record last completed, or the wait for one began
}

// begin counts a record as sent, or returns false if no more may be.
func (t *deliveryTracker) begin() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return false
	}
	if t.sent == t.completed {
		t.lastProgress = time.Now()
	}
	t.sent++
	return true
}

// complete records the result of the numbered entry. A failure ends the sending.
func (t *deliveryTracker) complete(number int64, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.completed++
	t.lastProgress = time.Now()
	if err == nil {
		t.delivered++
		t.lastDelivered = max(t.lastDelivered, number)
	}
	if err != nil || t.closed {
		t.closeLocked(number, err)
	}
}

// close ends the sending, because of the numbered entry if err is not nil.
func (t *deliveryTracker) close(number int64, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closeLocked(number, err)
}

func (t *deliveryTracker) closeLocked(number int64, err error) {
	t.closed = true
	if err != nil && (t.failure == nil || number < t.failed) {
		t.failed, t.failure = number, err
	}
	t.changed.Raise()
}

// done reports whether every record has completed after close, or none has within the timeout.
func (t *deliveryTracker) done(timeout time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sent == t.completed {
		return t.closed
	}
	return time.Since(t.lastProgress) > timeout
}

// result ends the sending, and returns the counts.
func (t *deliveryTracker) result() counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	return t.counts
}
