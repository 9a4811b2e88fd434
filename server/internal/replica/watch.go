package replica

import (
	"github.com/millrace-broker/millrace/internal/sched"
)

// Change is a set of things that happened to a partition.
type Change uint8

// The kinds of change.
const (
	Appended Change = 1 << iota
	HighWatermarkMoved
	StartMoved
	FollowerStartMoved
	RoleChanged
	RollCalled
	AttendanceChanged // a follower has answered a roll call, or the set of those who must has changed
	Healed            // the log is rid of its damage
)

// Watcher hears of changes. Changed runs under the partition's lock: it must
// only signal, and may not block or call the partition.
type Watcher interface {
	Changed(Change)
}

// Watch ties a watcher to at most one partition. Its owner keeps it at one
// address while it is active, and uses it from one goroutine at a time.
type Watch struct {
	watcher   Watcher
	partition *Partition
	slot      int // in the partition's list, under its lock
}

// Start watches p, in place of whatever was watched before.
func (w *Watch) Start(p *Partition, watcher Watcher) {
	if w.partition == p {
		return
	}
	w.Stop()
	p.mu.Lock()
	defer p.mu.Unlock()
	w.watcher, w.partition, w.slot = watcher, p, len(p.watches)
	p.watches = append(p.watches, w)
}

// Stop ends the watch, if there is one. No call to the watcher follows it.
func (w *Watch) Stop() {
	p := w.partition
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.watches) - 1
	moved := p.watches[last]
	p.watches[w.slot], moved.slot = moved, w.slot
	p.watches[last] = nil
	p.watches = p.watches[:last]
	w.watcher, w.partition = nil, nil
}

func (p *Partition) notify(change Change) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.notifyLocked(change)
}

func (p *Partition) notifyLocked(change Change) {
	if change == 0 {
		return
	}
	for _, w := range p.watches {
		w.watcher.Changed(change)
	}
}

// waker is a Watcher of everything but what only a fetch waits for.
type waker sched.Signal

func (w waker) Changed(change Change) {
	if change&^(Appended|RollCalled) != 0 {
		sched.Signal(w).Raise()
	}
}
