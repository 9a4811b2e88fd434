package machine

import (
	"slices"

	"github.com/millrace-broker/millrace/internal/store/znode"
)

// A dead broker counts as live until its session expires, so it can be left alone in the ISR. It commits nothing
// before it hears of that, so the replicas that it has outlasted keep their claims, and the state lists them.
// The leader is told only once it has answered something else, and a write has then removed the lists.

func outlasted(state znode.State) []int32 { return union(state.Outlasted, state.OutlastedUnsure) }

func sameOutlasted(a, b znode.State) bool {
	return sameMembers(a.Outlasted, b.Outlasted) && sameMembers(a.OutlastedUnsure, b.OutlastedUnsure)
}

// listOutlasted puts into the next state the claims that hold only until its leader hears of it.
func (m *Machine) listOutlasted(p *partition, next *znode.State) {
	c := m.claimsOf(p)
	answered := p.leaderAnswered && next.Leader == p.state.Leader
	if answered || len(next.ISR) != 1 || !slices.Contains(c.trusted, next.Leader) {
		return
	}
	left := c.outside(union(next.ISR, next.Eligible, next.Unsure))
	next.Outlasted, next.OutlastedUnsure = left.trusted, left.unsure
}

// outlastedChange reports whether the lists alone call for a write. Each controller stores them anew, for the next.
func (m *Machine) outlastedChange(stored, next znode.State) bool {
	return len(outlasted(stored)) > 0 && (!sameOutlasted(stored, next) || stored.ControllerEpoch != m.settings.Epoch)
}

// probe returns the partitions of which a broker may be told. In place of the others it sends a request to answer.
func (r *renderer) probe(b *broker, partitions []*partition, introduced bool) []*partition {
	var told []*partition
	for _, p := range partitions {
		if p.state.Leader == b.ID && len(outlasted(p.state)) > 0 {
			b.probed.add(p)
		} else {
			told = append(told, p)
		}
	}
	if len(told) < len(partitions) && !introduced {
		r.updateMetadata([]*broker{b}, nil)
	}
	return told
}

// heardFrom follows any answer of a broker.
func (m *Machine) heardFrom(b *broker) {
	for p := range b.probed {
		if p.state.Leader == b.ID && m.find(p.topic.name, p.index) == p {
			p.leaderAnswered = true
			m.touched.add(p)
		}
	}
	b.probed = nil
}

// Probing reports whether a leader will be told of its role only after it has answered what it has been sent.
func (m *Machine) Probing() bool {
	for _, b := range m.brokers {
		if len(b.probed) > 0 {
			return true
		}
	}
	return false
}
