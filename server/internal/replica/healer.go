package replica

import (
	"sync"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/sched"
)

// parallelHealings bounds the connections and the memory that healing takes: each has one answer of a peer at a time.
const parallelHealings = 4

// Healing is what a replica is doing about damage to its log.
type Healing int32

// The stages of healing.
const (
	NotHealing  Healing = iota
	Mending             // It is fetching the damaged stretches.
	Recopying           // They cannot be mended, so it makes way for a whole copy.
	NoPeerHasIt         // No other replica has supplied them for replica.lag.time.max.ms. It keeps asking.
	NoPeer              // It is the only replica.
)

func (h Healing) String() string {
	return [...]string{"", "mending", "copying the whole log", "no peer has it", "no other replica"}[h]
}

// Stuck reports whether the damage is likely to need an operator.
func (h Healing) Stuck() bool { return h == NoPeerHasIt || h == NoPeer }

// Healing takes no lock.
func (p *Partition) Healing() Healing { return Healing(p.healing.Load()) }

// healer runs a [healing] for each damaged partition, for as long as it is damaged.
type healer struct {
	m     *Manager
	slots chan struct{}

	mu      sync.Mutex // guards the fields below; a leaf
	running map[*Partition]sched.Signal
	closed  bool
}

func newHealer(m *Manager) *healer {
	return &healer{m: m, slots: make(chan struct{}, parallelHealings), running: map[*Partition]sched.Signal{}}
}

// DamageChanged follows a change of what is known to be damaged in a partition's log. It does not block.
func (m *Manager) DamageChanged(id kafka.Partition) {
	if p := m.partitions.get(id); p != nil {
		m.healer.review(p, true)
	}
}

// review has a partition's healing look at it again now. If it has none, and may be damaged, one starts.
func (h *healer) review(p *Partition, mayBeDamaged bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if wake := h.running[p]; wake != nil {
		wake.Raise()
	} else if mayBeDamaged && !h.closed {
		job := &healing{m: h.m, p: p, wake: sched.NewSignal()}
		h.running[p] = job.wake
		h.m.running.Go(func() {
			for job.run(h.m.stopped); !h.finish(p); {
				job.run(h.m.stopped)
			}
		})
	}
}

// finish reports false, and lets the healing go on, if a review has come since it last looked.
func (h *healer) finish(p *Partition) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	select {
	case <-h.running[p]:
		return false
	default:
		delete(h.running, p)
		return true
	}
}

func (h *healer) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
}
