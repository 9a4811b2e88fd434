package replica

import (
	"errors"
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/kafka"
)

// While a log directory is stalled its partitions are suspended: they refuse every request and every role,
// so the controller moves their leadership. Afterwards they have no role, and the controller sends them anew.
// Whoever holds controlMu reaches a disk only through Engine.UnlessStalled.

// stalledPartitions are those that one directory has suspended.
type stalledPartitions map[*Partition]struct{}

// followStalls runs for each log directory until the manager is closed.
func (m *Manager) followStalls(dir string) {
	suspended := stalledPartitions{}
	stall := m.opts.Engine.NextStall(dir)
	for m.reached(stall.Begun()) {
		m.suspend(stall, suspended)
		if !m.reached(stall.Ended()) {
			return
		}
		stall = m.opts.Engine.NextStall(dir)
		m.resume(suspended, stall)
	}
}

// reached waits for an event, and reports false if the manager is closed first.
func (m *Manager) reached(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	case <-m.stopped.Done():
		return false
	}
}

func (m *Manager) suspend(stall *engine.Stall, suspended stalledPartitions) {
	suspended.add(stall, m.partitions.all()) // first, as the holder of controlMu may be waiting for one of them
	m.controlMu.Lock()
	defer m.controlMu.Unlock()
	if m.stopped.Err() != nil {
		return
	}
	suspended.add(stall, m.partitions.all())
	for p := range suspended {
		m.releaseLocked(p)
	}
	m.fetchers.flush()
	m.restartFetchersLocked()
	m.opts.ReportStorage() // the controller sends the roles again, and hears them refused
}

func (s stalledPartitions) add(stall *engine.Stall, hosted []*Partition) {
	for _, p := range hosted {
		if _, done := s[p]; !done && stall.Affects(p.id) {
			s[p] = struct{}{}
			p.roleMu.suspend()
			p.notify(RoleChanged)
		}
	}
}

// resume leaves suspended the partitions that it has not reached when the next stall begins.
func (m *Manager) resume(suspended stalledPartitions, next *engine.Stall) {
	topics := map[string]struct{}{}
	maps.DeleteFunc(suspended, func(p *Partition, _ struct{}) bool {
		topics[p.id.Topic] = struct{}{}
		return p.roleMu.resume(next.Begun(), func() { p.standDownLocked(kerr.NotLeaderForPartition) }) == nil
	})
	for topic := range topics {
		m.Reconfigure(topic) // a change of durability has had to wait
	}
	m.controlMu.Lock()
	defer m.controlMu.Unlock()
	if m.stopped.Err() == nil {
		m.opts.ReportStorage()
	}
}

// keepIrreplaceable hides from the controller the refusal of roles that no other replica could take.
// It would gain nothing by knowing, and would not trust the replica afterwards.
func (m *Manager) keepIrreplaceable(roles []Role) {
	self := m.opts.BrokerID
	for i := range roles {
		role := &roles[i]
		if errors.Is(role.Err, engine.ErrStalled) && (len(role.Replicas) == 1 || role.Leader == self && role.leadsAlone(self)) {
			role.Err = nil
		}
	}
}

// logUnlessStalled is Engine.UnlessStalled for work that yields a log.
func (m *Manager) logUnlessStalled(id kafka.Partition, work func() (*engine.Log, error)) (*engine.Log, error) {
	var log *engine.Log
	err := m.opts.Engine.UnlessStalled(id, func() (err error) {
		log, err = work()
		return err
	})
	if err != nil {
		return nil, err
	}
	return log, nil
}
