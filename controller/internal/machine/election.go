package machine

import (
	"maps"
	"slices"

	"github.com/millrace-broker/millrace/internal/store/znode"
)

// decide returns the state that a partition should have, if that takes a write.
func (m *Machine) decide(p *partition) (znode.State, bool) {
	if p.condition == absent && p.topic.identified() && !p.topic.deleting {
		return m.firstState(p)
	}
	if !p.served() {
		return znode.State{}, false
	}
	if p.state.ControllerEpoch > m.settings.Epoch {
		m.log.Error("skipping a partition whose state bears a later controller epoch; was /controller_epoch reset?",
			"partition", p.name(), "its_epoch", p.state.ControllerEpoch)
		return znode.State{}, false
	}
	next := p.state
	next.Version++
	if change := p.isrChange; change != nil && change.version == p.state.Version {
		next.ISR, next.Recovering = change.isr, change.recovering
		return next, true
	}
	// A proposal that another write overtook is refused, and its leader makes no other until it gets a new epoch.
	p.newEpoch = p.newEpoch || p.isrChange != nil
	m.finishMoveIfCaughtUp(p)
	m.elect(p, &next)
	if sameDecision(next, p.state) && !p.newEpoch && !slices.Contains(p.restarted, next.Leader) {
		return znode.State{}, false
	}
	next.LeaderEpoch++
	return next, true
}

// firstState starts a partition with all its eligible replicas in sync, as all are empty.
func (m *Machine) firstState(p *partition) (znode.State, bool) {
	isr := keep(p.assignment.Replicas, func(id int32) bool { return m.eligible(p, id) })
	if len(isr) == 0 || p.wanted != nil {
		return znode.State{}, false
	}
	return znode.State{Leader: isr[0], ISR: isr}, true
}

// elect sets the leader, the ISR and the recovery state.
func (m *Machine) elect(p *partition, next *znode.State) {
	replicas := p.planned().Replicas
	if survivors := m.survivors(p); len(survivors) > 0 {
		next.ISR = survivors
		if p.prefer && slices.Contains(survivors, replicas[0]) || !slices.Contains(survivors, next.Leader) {
			next.Leader = within(replicas, survivors)[0]
		}
		return
	}
	if substitute, ok := m.substitute(p); ok && (p.unclean || m.uncleanAllowed[p.topic.name]) {
		next.Leader, next.ISR, next.Recovering = substitute, []int32{substitute}, m.Protocol().LeaderRecovery
		delete(m.brokers[substitute].failed, p)
		return
	}
	// Nothing is committed without a leader, so the members that went down together all stay
	// complete, and whichever returns first can lead. Only a failed disk rules one out.
	next.Leader = znode.NoLeader
	if down := keep(within(next.ISR, replicas), func(id int32) bool { return m.brokers[id] == nil }); len(down) > 0 {
		next.ISR = down
	}
}

// survivors returns the ISR members that should stay in it. Members that have restarted or are
// shutting down stay only if there is nobody better.
func (m *Machine) survivors(p *partition) []int32 {
	members := keep(within(p.state.ISR, p.planned().Replicas), func(id int32) bool { return m.online(p, id) })
	if steady := without(members, p.restarted); len(steady) > 0 {
		members = steady
	}
	if staying := keep(members, func(id int32) bool { return m.eligible(p, id) }); len(staying) > 0 {
		return staying
	}
	if slices.Contains(members, p.state.Leader) {
		return []int32{p.state.Leader}
	}
	return members
}

// substitute returns the replica that an unclean election would choose. One that a reassignment
// is still filling comes last, and one whose assignment has yet to be stored does not count.
func (m *Machine) substitute(p *partition) (int32, bool) {
	assignment := p.planned()
	candidates := keep(within(assignment.Replicas, p.assignment.Replicas), func(id int32) bool { return m.eligible(p, id) })
	if len(candidates) == 0 {
		// An only replica that has lost its log may go on empty, if an operator asks for it.
		only := p.assignment.Replicas[0]
		return only, p.unclean && len(p.assignment.Replicas) == 1 && m.brokers[only] != nil && !m.brokers[only].stopping
	}
	if existing := without(candidates, assignment.Adding); len(existing) > 0 {
		return existing[0], true
	}
	return candidates[0], true
}

// needsPolicy reports whether only an unclean election could give the partition a leader.
func (m *Machine) needsPolicy(p *partition) bool {
	if !p.served() || p.unclean || len(m.survivors(p)) > 0 {
		return false
	}
	_, possible := m.substitute(p)
	return possible
}

// PolicyRead answers [ReadPolicies] for one topic.
func (m *Machine) PolicyRead(topic string, uncleanAllowed bool) {
	m.uncleanAllowed[topic] = uncleanAllowed
}

// DefaultsChanged is [Machine.ConfigChanged] for every topic.
func (m *Machine) DefaultsChanged() {
	for _, topic := range slices.Sorted(maps.Keys(m.topics)) {
		m.ConfigChanged(topic)
	}
}

// ConfigChanged reports that a topic's settings have changed, which may allow an unclean election.
func (m *Machine) ConfigChanged(topic string) {
	t := m.topics[topic]
	if t == nil {
		return
	}
	for _, p := range t.partitions {
		if p.state.Leader == znode.NoLeader {
			m.touched.add(p)
		}
	}
}
