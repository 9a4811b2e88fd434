package machine

import (
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/wire"
)

// claims are the replicas that were given every committed record (KIP-966): the members of the ISR,
// and those that have left it if nothing can have been committed since.
type claims struct {
	trusted []int32 // They still have the records.
	unsure  []int32 // They have stopped uncleanly since, or their disk has failed, so they may have lost some.
}

func (c claims) all() []int32 { return union(c.trusted, c.unsure) }

func (c claims) only(test func(int32) bool) claims {
	return claims{trusted: keep(c.trusted, test), unsure: keep(c.unsure, test)}
}

func (c claims) outside(isr []int32) claims {
	return c.only(func(id int32) bool { return !slices.Contains(isr, id) })
}

// claimsOf goes by the stored state, and by what has happened since it was written.
func (m *Machine) claimsOf(p *partition) claims {
	state := p.state
	if !m.commitsNothing(p, state) {
		state.Eligible, state.Unsure = nil, nil
	}
	c := claims{trusted: union(state.ISR, state.Eligible, state.Outlasted)}
	failed := keep(c.trusted, func(id int32) bool { return m.brokers[id] != nil && !m.online(p, id) })
	if len(p.assignment.Replicas) > 1 { // An only replica has none to be compared with.
		// A disk that has failed may return with its records.
		c.unsure = union(state.Unsure, state.OutlastedUnsure, within(c.trusted, p.stoppedUncleanly), failed)
	}
	c.trusted = without(c.trusted, union(c.unsure, failed))
	return c.only(func(id int32) bool { return slices.Contains(p.planned().Replicas, id) })
}

// commitsNothing reports whether a state keeps the high watermark still: it has no leader, or one that is
// short of min.insync.replicas. Only a leader that registers its default for that is known to wait.
func (m *Machine) commitsNothing(p *partition, state znode.State) bool {
	if state.Leader == znode.NoLeader {
		return true
	}
	minISR := math.MaxInt // For a leader that was gone before this term, the stored lists stand.
	if leader, seen := m.lastSeen[state.Leader]; seen {
		minISR = leader.MinISR
	}
	if own := m.policies[p.topic.name].MinISR; own > 0 && minISR > 0 {
		minISR = own
	}
	return len(state.ISR) < min(minISR, len(p.assignment.Replicas), len(p.planned().Replicas))
}

// withoutVoidLists drops the lists if a controller has come between their writer and this one. That may have been
// Kafka's, which lets a leader commit and leaves the node as it is. Without a leader, nothing was committed.
func (m *Machine) withoutVoidLists(state znode.State) znode.State {
	if age := m.settings.Epoch - state.ControllerEpoch; age != 0 && age != 1 && state.Leader != znode.NoLeader {
		state.Eligible, state.Unsure, state.Outlasted, state.OutlastedUnsure = nil, nil, nil, nil
	}
	return state
}

// listsExpire reports whether a state must be written in this term, for the next controller to believe its eligible replicas.
func (m *Machine) listsExpire(state znode.State) bool {
	return state.Leader != znode.NoLeader && len(state.Eligible)+len(state.Unsure) > 0 && state.ControllerEpoch != m.settings.Epoch
}

// markEligible tells a leader to commit nothing while a state lists replicas outside the ISR. It cannot
// work that out itself, as a change of min.insync.replicas may reach it sooner or later than the controller.
func markEligible(state znode.State, tags *kmsg.Tags) {
	if len(state.Eligible)+len(state.Unsure) > 0 {
		wire.MarkEligible(tags)
	}
}

// carryOver puts into the next state the claims that outlast it.
func (m *Machine) carryOver(p *partition, next *znode.State) {
	next.Eligible, next.Unsure = nil, nil
	if !m.commitsNothing(p, *next) {
		return
	}
	c := m.claimsOf(p)
	left := c.outside(next.ISR)
	next.Eligible, next.Unsure = left.trusted, left.unsure
	if next.Leader == znode.NoLeader {
		// An only replica whose disk has failed has no claim now, but stays in the ISR.
		next.Unsure = union(c.unsure, within(next.ISR, union(p.state.Unsure, p.stoppedUncleanly)))
	}
}

// noteStart records what a broker's registration means for one of its replicas.
func (p *partition) noteStart(b *broker, restarted bool) {
	if restarted && slices.Contains(p.state.ISR, b.ID) {
		p.restarted = append(p.restarted, b.ID)
	}
	if b.LastStop == znode.StopIntact || b.LastStop == znode.StopUnstated && !restarted {
		return
	}
	p.stoppedUncleanly = union(p.stoppedUncleanly, []int32{b.ID})
}
