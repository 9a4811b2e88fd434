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
		m.endComparison(p)
		return znode.State{}, false
	}
	if p.state.ControllerEpoch > m.settings.Epoch {
		m.log.Error("skipping a partition whose state bears a later controller epoch; was /controller_epoch reset?",
			"partition", p.name(), "its_epoch", p.state.ControllerEpoch)
		return znode.State{}, false
	}
	next := p.state
	next.Version++
	next.Outlasted, next.OutlastedUnsure = nil, nil
	if change := p.isrChange; change != nil && change.version == p.state.Version {
		next.ISR, next.Recovering = change.isr, change.recovering
		m.carryOver(p, &next)
		return next, true
	}
	// A proposal that another write overtook is refused, and its leader makes no other until it gets a new epoch.
	p.newEpoch = p.newEpoch || p.isrChange != nil
	m.finishMoveIfCaughtUp(p)
	m.elect(p, &next)
	m.listOutlasted(p, &next)
	if sameDecision(next, p.state) && !p.newEpoch && !m.listsExpire(p.state) && !slices.Contains(p.restarted, next.Leader) {
		return next, m.outlastedChange(p.state, next) // A leader that has not heard of its epoch needs no other.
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

// elect sets all of a state but its epochs.
func (m *Machine) elect(p *partition, next *znode.State) {
	if survivors := m.survivors(p); len(survivors) > 0 {
		next.ISR, next.Leader = survivors, m.leaderAmong(p, survivors)
	} else if heirs := within(m.candidates(p), m.claimsOf(p).trusted); len(heirs) > 0 {
		// The others may be copying their logs anew, so they rejoin as any follower does.
		next.ISR, next.Leader, next.Recovering = heirs[:1], heirs[0], false
	} else if winner, found := m.compare(p); found {
		next.Leader, next.ISR, next.Recovering = winner, []int32{winner}, m.Protocol().LeaderRecovery
		next.Eligible, next.Unsure = nil, nil // Its log is the truth from now on.
		delete(m.brokers[winner].failed, p)
		return
	} else {
		// Nothing is committed without a leader, so the members that went down together all stay complete.
		// The others leave, as a controller that compares no logs would elect them.
		next.Leader = znode.NoLeader
		if down := keep(within(next.ISR, p.planned().Replicas), func(id int32) bool { return m.brokers[id] == nil }); len(down) > 0 {
			next.ISR = down
		}
	}
	m.carryOver(p, next)
}

// survivors returns the ISR members that should stay in it. Members that are shutting down
// stay only if there is nobody better.
func (m *Machine) survivors(p *partition) []int32 {
	members := keep(within(p.state.ISR, m.claimsOf(p).trusted), func(id int32) bool { return m.online(p, id) })
	if staying := keep(members, func(id int32) bool { return m.eligible(p, id) }); len(staying) > 0 {
		return staying
	}
	if slices.Contains(members, p.state.Leader) {
		return []int32{p.state.Leader}
	}
	return members
}

// leaderAmong passes over members that have just restarted, if it can.
func (m *Machine) leaderAmong(p *partition, members []int32) int32 {
	replicas := p.planned().Replicas
	if steady := without(members, p.restarted); len(steady) > 0 {
		members = steady
	}
	if p.prefer && slices.Contains(members, replicas[0]) || !slices.Contains(members, p.state.Leader) {
		return within(replicas, members)[0]
	}
	return p.state.Leader
}

// Policy is what a topic's settings say about elections.
type Policy struct {
	Unclean bool // A replica that was not in sync may lead.
	MinISR  int  // The topic's own min.insync.replicas, or 0 if it has none.
}

// needsPolicy reports whether a replica has left the ISR or is about to.
func (m *Machine) needsPolicy(p *partition) bool {
	if !p.served() {
		return false
	}
	if len(p.state.Eligible)+len(p.state.Unsure)+len(outlasted(p.state)) > 0 {
		return true
	}
	if p.isrChange != nil {
		return len(without(p.state.ISR, p.isrChange.isr)) > 0
	}
	return len(m.survivors(p)) < len(p.state.ISR)
}

// PolicyRead answers [ReadPolicies] for one topic.
func (m *Machine) PolicyRead(topic string, policy Policy) {
	m.policies[topic] = policy
}

// DefaultsChanged is [Machine.ConfigChanged] for every topic.
func (m *Machine) DefaultsChanged() {
	for _, topic := range slices.Sorted(maps.Keys(m.topics)) {
		m.ConfigChanged(topic)
	}
}

// ConfigChanged reports that a topic's settings have changed, which may allow an unclean election,
// or let a leader commit without the replicas that are eligible.
func (m *Machine) ConfigChanged(topic string) {
	t := m.topics[topic]
	if t == nil {
		return
	}
	for _, p := range t.partitions {
		if p.state.Leader == znode.NoLeader || len(p.state.Eligible)+len(p.state.Unsure) > 0 {
			m.touched.add(p)
		}
	}
}
