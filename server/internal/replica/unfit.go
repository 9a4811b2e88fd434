package replica

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/kafka"
)

// handOverIfIncomplete follows a change of the in-sync set. A log that has lost records leads only while it is alone there.
func (m *Manager) handOverIfIncomplete(p *Partition) {
	var due bool
	p.asLeader(func() { due = p.log.Replica().Incomplete() && p.leader.InSyncCount() > 1 })
	if !due {
		return
	}
	m.controlMu.Lock()
	defer m.controlMu.Unlock()
	if _, _, idle := p.standing(); idle == nil {
		p.standDown(kerr.KafkaStorageError)
		m.releaseLocked(p)
		m.fetchers.flush()
		m.opts.ReportStorage() // the controller sends the role again, and hears it refused
	}
}

// ofAnotherTopic reports whether a log is known not to belong to the topic with this id.
func ofAnotherTopic(log *engine.Log, topicID kafka.TopicID) bool {
	return log.TopicID().Conflicts(topicID)
}

// clearIfReplaceableLocked makes way for a new log, once another replica leads
// and this one has left the in-sync set. While it is still a member it could be
// elected, and an empty leader would erase the rest.
func (m *Manager) clearIfReplaceableLocked(id kafka.Partition, topicID kafka.TopicID, leader, leaderEpoch int32, inSync []int32) bool {
	if leader < 0 || slices.Contains(inSync, m.opts.BrokerID) {
		return false
	}
	if p := m.partitions.get(id); p != nil && m.fitness.withdrawing[id].recopy && p.mayBeAdmitted(leaderEpoch) {
		return m.fitness.clear(id) // The healing asks again. Withdrawing as a member begins a new epoch.
	}
	if message := m.fitness.whySetAside(id, topicID, leader); message != "" {
		return m.setAsideLocked(id, message)
	}
	return m.fitness.clear(id)
}

// mayBeAdmitted reports whether a replica that a state of leaderEpoch shows outside the in-sync set may be inside by now,
// or come to be, on the strength of fetches that it has sent. Only a later epoch voids those.
// One that still waits to truncate has sent none that count.
func (p *Partition) mayBeAdmitted(leaderEpoch int32) bool {
	_, followed, _ := p.standing()
	return followed > leaderEpoch || followed == leaderEpoch && p.refusedCut.Load() == nil
}

func (m *Manager) setAsideLocked(id kafka.Partition, message string) bool {
	if p := m.partitions.get(id); p != nil {
		m.retireLocked(p)
	}
	if err := m.opts.Engine.UnlessStalled(id, func() error { return m.opts.Engine.Discard(id) }); err != nil {
		m.peerLog.Warn("cannot set a log aside", "partition", id, "error", err)
		return false
	}
	m.fitness.clear(id)
	m.log.Warn(message, "partition", id)
	return true
}

// replaceUnfitLocked covers the replica that was refused while still in sync:
// the controller has since dropped it, and may not ask again unprompted.
func (m *Manager) replaceUnfitLocked() {
	cleared := false
	for id := range m.fitness.unfit {
		topic := m.opts.Metadata.Topic(id.Topic)
		state := topic.Partition(id.Index)
		if state == nil || m.partitions.get(id) == nil {
			continue
		}
		if _, withdrew := m.fitness.withdrawing[id]; withdrew && state.Leader < 0 {
			m.fitness.clear(id) // those that it made way for have gone
			cleared = true
		} else if m.clearIfReplaceableLocked(id, topic.ID, state.Leader, state.LeaderEpoch, state.ISR) {
			cleared = true
		}
	}
	if cleared {
		m.opts.ReportStorage()
	}
}

// DirFailed takes the partitions of one log directory offline, and has the
// controller move their leadership.
func (m *Manager) DirFailed(dir string) {
	m.fitness.anyDirOffline.Store(true)
	m.controlMu.Lock()
	defer m.controlMu.Unlock()
	if m.stopped.Err() != nil {
		return
	}
	for _, p := range m.partitions.all() {
		if log, _, _ := p.standing(); log != nil && log.Dir() == dir {
			p.standDown(kerr.KafkaStorageError)
			m.releaseLocked(p)
		}
	}
	m.fetchers.flush()
	m.opts.ReportStorage()
}
