package replica

import (
	"sync/atomic"
	"time"
)

// retryWindow is how long after a batch is refused the next ones of its producer may
// arrive without it. It is well above the time that clients wait for an answer.
const retryWindow = 2 * time.Minute

// retryWatch knows whether producers may be retrying batches that no log has seen,
// because this broker refused them, or the leader before it did.
type retryWatch struct{ until atomic.Pointer[time.Time] }

func (w *retryWatch) expect() { w.until.Store(new(time.Now().Add(retryWindow))) }

func (w *retryWatch) expected() bool {
	until := w.until.Load()
	if until == nil {
		return false
	}
	if time.Now().Before(*until) {
		return true
	}
	w.until.CompareAndSwap(until, nil) // spares later appends the clock
	return false
}

// ExpectRetries notes that a producer's batch is refused before it gets to an [Appender].
func (m *Manager) ExpectRetries() { m.retries.expect() }
