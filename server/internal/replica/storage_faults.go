package replica

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
)

// DirFailed takes the partitions of one log directory offline, and has the
// controller move their leadership.
func (m *Manager) DirFailed(dir string) {
	m.anyDirOffline.Store(true)
	m.controlMu.Lock()
	defer m.controlMu.Unlock()
	if m.stopped.Err() != nil {
		return
	}
	for _, p := range m.hosted() {
		if log, _, _ := p.standing(); log != nil && log.Dir() == dir {
			p.standDown(kerr.KafkaStorageError)
			m.releaseLocked(p)
		}
	}
	m.settleFetchersLocked()
	m.opts.ReportStorage()
}

// discardIfReplaceableLocked sets a damaged log aside, to be fetched again,
// once another replica leads and this one has left the in-sync set. While it is
// still a member it could be elected, and an empty leader would erase the rest.
func (m *Manager) discardIfReplaceableLocked(id engine.Partition, leader int32, inSync []int32) bool {
	if _, damaged := m.damaged[id]; !damaged || leader < 0 || slices.Contains(inSync, m.opts.BrokerID) {
		return false
	}
	if err := m.opts.Engine.Discard(id); err != nil {
		m.peerLog.Warn("cannot set a damaged log aside", "partition", id, "error", err)
		return false
	}
	delete(m.damaged, id)
	m.log.Warn("set a damaged log aside, to copy it again from the leader", "partition", id, "leader", leader)
	return true
}

// replaceDamagedLocked covers the replica that was refused while still in sync:
// the controller has since dropped it, and will not ask again unprompted.
func (m *Manager) replaceDamagedLocked() {
	discarded := false
	for id := range m.damaged {
		state := m.opts.Metadata.Partition(id.Topic, id.Index)
		if state != nil && m.lookUp(id) != nil && m.discardIfReplaceableLocked(id, state.Leader, state.ISR) {
			discarded = true
		}
	}
	if discarded {
		m.opts.ReportStorage()
	}
}
