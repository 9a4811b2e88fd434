package delivery

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

// line is the fetches that want a share-partition's records, in the order of their coming. Only the
// first is called, and it calls the next if it leaves work behind. So members take turns, and a
// change wakes no more of them than it can serve.
type line struct {
	mu      sync.Mutex // a leaf, taken under the replica's lock
	tickets []*ticket
}

// ticket is a fetch's place in one line.
type ticket struct {
	wake sched.Signal
	// called means that there may be work. The fetch clears it before it looks.
	called atomic.Bool
}

func (t *ticket) call() {
	t.called.Store(true)
	t.wake.Raise()
}

// join needs to call only a newcomer who is first: any other has been called already, or has found nothing.
func (l *line) join(t *ticket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tickets = append(l.tickets, t)
	t.called.Store(len(l.tickets) == 1)
}

func (l *line) leave(t *ticket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.Index(l.tickets, t)
	l.tickets = slices.Delete(l.tickets, i, i+1)
	if len(l.tickets) > 0 && t.called.Load() {
		l.tickets[0].call()
	}
}

func (l *line) callFirst() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.tickets) > 0 {
		l.tickets[0].call()
	}
}

func (l *line) empty() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.tickets) == 0
}

// Changed implements [replica.Watcher].
func (l *line) Changed(change replica.Change) {
	if change&(replica.HighWatermarkMoved|replica.StartMoved|replica.RoleChanged|replica.Healed) != 0 {
		l.callFirst()
	}
}
