package replica

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// contacts is when this broker last heard from those who could tell it that it has been succeeded.
type contacts struct {
	// lapsedEpoch is the broker epoch of a session that has expired, until a controller has given roles to a later one.
	lapsedEpoch atomic.Pointer[int64]

	mu      sync.Mutex // guards fetched; a leaf
	fetched map[int32]time.Time
}

func (m *Manager) onSession(event store.SessionEvent) {
	if event == store.Expired {
		m.contacts.lapsedEpoch.Store(new(m.opts.BrokerEpoch()))
	}
}

// tookRoles follows a LeaderAndIsr request. The first that a new registration gets has every partition.
func (c *contacts) tookRoles(brokerEpoch int64) {
	if lapsed := c.lapsedEpoch.Load(); lapsed != nil && *lapsed != brokerEpoch {
		c.lapsedEpoch.CompareAndSwap(lapsed, nil)
	}
}

// Fetching notes that a follower has sent a request. An idle partition is not read for each, and so cannot tell.
func (m *Manager) Fetching(follower int32) {
	if m.opts.Metadata.Broker(follower) == nil {
		return // any id can be claimed
	}
	m.contacts.mu.Lock()
	defer m.contacts.mu.Unlock()
	m.contacts.fetched[follower] = time.Now()
}

func (c *contacts) lastFetch(follower int32) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.fetched[follower]
}

// checkContactLocked refuses a write that nobody else would have to confirm, if another replica may be leading
// by now and would have it dropped. While the store alone is down, the followers go on fetching.
func (p *Partition) checkContactLocked() error {
	m := p.m
	if len(p.leader.Followers()) == 0 || m.contacts.lapsedEpoch.Load() == nil && m.opts.Store.InContact() {
		return nil
	}
	session := m.opts.StoreSessionTimeout
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.leader.Deserted(p.log.Bounds().End, time.Now().Add(-session), m.contacts.lastFetch) {
		return nil
	}
	return errcode.New(kerr.NotLeaderForPartition,
		"this broker has heard from neither the metadata store nor a follower of %s for %v, so another may be leading", p.id, session)
}
