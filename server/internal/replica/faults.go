package replica

import (
	"errors"
	"fmt"
	"iter"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/health"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/replica/fetcher"
)

// stuckAfter is how many answers in a row a follower must fail to take. With its back-off that is over a second.
const stuckAfter = 8

// troubles is what health reports read of a partition. It needs no lock, as a stalled disk may be holding any of them.
type troubles struct {
	refusal  atomic.Pointer[error]           // why the last role was refused; nil if it was taken
	follower atomic.Pointer[watchedFollower] // nil unless a fetcher copies the partition
	status   atomic.Pointer[Status]          // the last that could be read

	lackedSpace atomic.Bool // a write was refused for a full disk, since the last review
	yielded     time.Time   // when it last gave way for that; only the review uses it
}

func (t *troubles) noteRole(err error) {
	if err == nil || errors.Is(err, errWithdrawn) || errors.Is(err, engine.ErrStalled) { // which pass by themselves
		t.refusal.Store(nil)
	} else {
		t.refusal.Store(&err)
	}
}

// watchedFollower notices when a follower keeps failing.
type watchedFollower struct {
	*follower
	leader   int32
	failures int
	stuck    atomic.Pointer[health.Fault]
}

func (w *watchedFollower) Apply(answer *kmsg.FetchResponseTopicPartition) (fetcher.Progress, error) {
	progress, err := w.follower.Apply(answer)
	switch {
	case err == nil && w.failures > 0:
		w.failures = 0
		w.stuck.Store(nil)
	case err != nil && !fetcher.IsTransient(err):
		w.failures++
		if w.failures >= stuckAfter {
			w.stuck.Store(w.describe(err))
		}
	}
	return progress, err
}

func (w *watchedFollower) describe(err error) *health.Fault {
	log, _, _ := w.p.standing()
	end := log.Bounds().End
	return &health.Fault{
		Kind: health.Stuck, Dir: log.Dir(), Partition: new(w.p.id), Offsets: &kafka.Span{First: end, Last: end},
		Cause: fmt.Sprintf("cannot copy from broker %d: %v", w.leader, err),
	}
}

// Faults yields the replicas that have refused their roles, and the followers that are stuck. It waits for no disk.
func (m *Manager) Faults() iter.Seq[health.Fault] {
	return func(yield func(health.Fault) bool) {
		for _, p := range m.partitions.all() {
			if fault := p.fault(); fault != nil && !yield(*fault) {
				return
			}
		}
	}
}

func (p *Partition) fault() *health.Fault {
	if err := p.troubles.refusal.Load(); err != nil {
		return &health.Fault{Kind: health.Offline, Partition: new(p.id), Cause: (*err).Error()}
	}
	if follower := p.troubles.follower.Load(); follower != nil {
		return follower.stuck.Load()
	}
	return nil
}
