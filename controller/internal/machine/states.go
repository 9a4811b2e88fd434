package machine

import (
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/internal/store/znode"
)

// StatesChanged reports that someone else has written these partitions' state nodes, as leaders
// did before AlterPartition.
func (m *Machine) StatesChanged(partitions []kafka.Partition) {
	for _, name := range partitions {
		if p := m.find(name.Topic, name.Index); p != nil && !p.topic.deleting {
			m.unread.add(p)
			m.outbox.published.add(p)
		}
	}
}

// StatesRead answers [ReadStates]. A partition that has no state node is in neither map.
func (m *Machine) StatesRead(asked ReadStates, states map[kafka.Partition]znode.State, unreadable map[kafka.Partition]error) {
	for _, name := range asked {
		p := m.find(name.Topic, name.Index)
		state, exists := states[name]
		doubtful := p.doubtful
		p.doubtful = nil
		m.touched.add(p)
		switch {
		case unreadable[name] != nil:
			m.log.Error("skipping a partition whose state cannot be read", "partition", name, "error", unreadable[name])
			p.condition = malformed
		case !exists && p.condition == stored:
			// Starting afresh would let any replica lead, at an epoch that brokers ignore.
			m.log.Error("skipping a partition whose state node was removed", "partition", name)
			p.condition = malformed
		case !exists && p.condition != malformed:
			p.condition = absent
		case !exists:
		case doubtful != nil && doubtful.Version == state.Version && sameDecision(*doubtful, state) && sameOutlasted(*doubtful, state):
			m.commit(p, *doubtful)
		default:
			m.adopt(p, state)
		}
	}
}

func sameDecision(a, b znode.State) bool {
	return a.Leader == b.Leader && a.LeaderEpoch == b.LeaderEpoch && a.Recovering == b.Recovering &&
		slices.Equal(a.ISR, b.ISR) && sameMembers(a.Eligible, b.Eligible) && sameMembers(a.Unsure, b.Unsure)
}

// adopt takes over a state that someone else has written.
func (m *Machine) adopt(p *partition, state znode.State) {
	first := p.condition != stored
	newEpoch := first || state.LeaderEpoch != p.state.LeaderEpoch
	if first || state.Version != p.state.Version {
		m.endComparison(p)
	}
	p.condition, p.state = stored, m.withoutVoidLists(state)
	if first {
		// A broker that started after the state was decided on restarted while no controller was looking.
		// A sole replica has no follower to diverge from, so it keeps its epoch.
		for _, id := range p.assignment.Replicas {
			if b := m.brokers[id]; b != nil && len(p.assignment.Replicas) > 1 {
				p.noteStart(b, b.RunningSince() > state.Decided)
			}
		}
		// A Java controller stores a reassignment before it raises the epoch, and may have died in between.
		p.newEpoch = p.newEpoch || isMoving(p.assignment)
	}
	m.outbox.published.add(p)
	if newEpoch {
		m.announce(p)
	}
}

// planStates decides on every touched partition.
func (m *Machine) planStates() Work {
	var undecided set[*topic]
	for p := range m.touched {
		if _, known := m.policies[p.topic.name]; !known && m.needsPolicy(p) {
			undecided.add(p.topic)
		}
	}
	if len(undecided) > 0 {
		return ReadPolicies(topicNames(undecided.take(byName)))
	}
	var writes WriteStates
	for _, p := range m.touched.take(byPartition) {
		if state, ok := m.decide(p); ok {
			state.ControllerEpoch = m.settings.Epoch
			writes = append(writes, StateWrite{Partition: p.name(), State: state, Create: p.condition == absent})
			continue
		}
		if p.newEpoch && p.condition != absent {
			p.wanted = nil // The epoch cannot be raised, so brokers would ignore the assignment.
		}
		if p.wanted != nil {
			m.unwritten.add(p.topic)
		}
		p.intent, p.attempts = intent{}, 0
	}
	if len(writes) == 0 {
		return nil
	}
	return writes
}

// StateWritten reports the outcome of one of [WriteStates]. After an error the node is read back
// and, unless the write turns out to have been applied, the decision is made again.
func (m *Machine) StateWritten(write StateWrite, err error) {
	p := m.find(write.Partition.Topic, write.Partition.Index)
	switch {
	case err == nil:
		m.commit(p, write.State)
	case p.attempts+1 < maxAttempts:
		p.attempts++
		p.doubtful = &write.State
		m.unread.add(p)
	default:
		m.log.Error("cannot write a partition's state", "partition", write.Partition, "error", err)
		p.intent, p.wanted, p.attempts = intent{}, nil, 0
	}
}

// commit takes note that the machine's own decision is in the store.
func (m *Machine) commit(p *partition, state znode.State) {
	previous, created := p.state, p.condition != stored
	claimed, exhaustive := m.claimsOf(p), p.comparison != nil && p.comparison.exhaustive
	if state.Leader != znode.NoLeader {
		m.endComparison(p)
	}
	p.condition, p.state, p.attempts = stored, state, 0
	m.log.Debug("partition state changed", "partition", p.name(),
		"leader", state.Leader, "leader_epoch", state.LeaderEpoch, "isr", state.ISR)
	m.outbox.published.add(p)
	if p.wanted != nil || m.moving.has(p) {
		m.touched.add(p)
	}
	if change := p.isrChange; change != nil && state.LeaderEpoch == previous.LeaderEpoch {
		change.accept(state)
		p.isrChange = nil
		return
	}
	p.intent = intent{}
	if !created && state.LeaderEpoch == previous.LeaderEpoch { // Only the outlasted replicas have changed.
		m.instruct(p, state.Leader)
		return
	}
	m.announce(p)
	if created {
		m.outbox.created.add(p)
		return
	}
	if b := m.brokers[previous.Leader]; b != nil {
		b.lead.add(p) // Even one that is shutting down must learn that it no longer leads.
	}
	switch {
	case state.Leader == znode.NoLeader:
		if previous.Leader != znode.NoLeader {
			m.outbox.leaderless++
		}
	case exhaustive && !slices.Contains(claimed.trusted, state.Leader):
		m.log.Warn("elected the longest log, as no replica was sure to be complete", "partition", p.name(), "leader", state.Leader)
	case !slices.Contains(union(without(previous.ISR, claimed.unsure), claimed.trusted), state.Leader):
		m.log.Warn("elected a leader that was not in sync; acknowledged records may be lost",
			"partition", p.name(), "leader", state.Leader, "previous_isr", previous.ISR)
		if m.settings.OnUncleanElection != nil {
			m.settings.OnUncleanElection()
		}
	}
}
