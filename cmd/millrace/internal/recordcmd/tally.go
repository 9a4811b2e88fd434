package recordcmd

import (
	"sync"
	"time"

	"github.com/millrace-broker/millrace/internal/waiting"
)

// counts say what became of the records that were sent.
type counts struct {
	sent, settled, delivered int64
	lastDelivered            int64 // the highest number of an entry
	failed                   int64 // the lowest
	failure                  error
}

// tally is shared by the goroutines that send records, learn of their fate, and wait for the end.
type tally struct {
	changed waiting.Signal // raised from close on

	mu sync.Mutex
	counts
	closed   bool      // no more may be sent
	lastNews time.Time // when a record last settled, or the wait for one began
}

// admit reports whether another record may be sent.
func (t *tally) admit() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return false
	}
	if t.sent == t.settled {
		t.lastNews = time.Now()
	}
	t.sent++
	return true
}

func (t *tally) settle(number int64, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.settled, t.lastNews = t.settled+1, time.Now()
	if err == nil {
		t.delivered, t.lastDelivered = t.delivered+1, max(t.lastDelivered, number)
	}
	if err != nil || t.closed {
		t.closeLocked(number, err)
	}
}

// close ends the sending, because of the numbered entry if err is not nil.
func (t *tally) close(number int64, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closeLocked(number, err)
}

func (t *tally) closeLocked(number int64, err error) {
	if t.closed = true; err != nil && (t.failure == nil || number < t.failed) {
		t.failed, t.failure = number, err
	}
	t.changed.Raise()
}

// over reports whether everything has settled after close, or nothing has for too long.
func (t *tally) over(patience time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sent == t.settled {
		return t.closed
	}
	return time.Since(t.lastNews) > patience
}

// final ends the sending, and returns the counts.
func (t *tally) final() counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	return t.counts
}
