package machine

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store/znode"
)

// isrChange is a leader's proposal on its way to the store.
type isrChange struct {
	version    int32 // Of the state that it was judged against.
	isr        []int32
	recovering bool
	result     *kmsg.AlterPartitionResponseTopicPartition
}

func (c *isrChange) accept(state znode.State) {
	c.result.ErrorCode = 0
	c.result.LeaderID, c.result.LeaderEpoch = state.Leader, state.LeaderEpoch
	c.result.ISR, c.result.LeaderRecoveryState = state.ISR, state.RecoveryState()
	c.result.PartitionEpoch = state.Version
	markEligible(state, &c.result.UnknownTags)
}

// AlterPartition stores the ISRs that a leader proposes. The leader epoch stays, and the leader
// learns the result from the reply alone.
func (m *Machine) AlterPartition(req *kmsg.AlterPartitionRequest) (reply func() *kmsg.AlterPartitionResponse) {
	resp := req.ResponseKind().(*kmsg.AlterPartitionResponse)
	reply = func() *kmsg.AlterPartitionResponse { return resp }
	if epoch, live := m.BrokerEpoch(req.BrokerID); !live || epoch != req.BrokerEpoch {
		resp.ErrorCode = kerr.StaleBrokerEpoch.Code
		return reply
	}
	for _, asked := range req.Topics {
		t, unknownTopic := m.topics[asked.Topic], kerr.UnknownTopicOrPartition
		if req.Version >= 2 {
			t, unknownTopic = m.topicsByID[asked.TopicID], kerr.UnknownTopicID
		}
		results := make([]kmsg.AlterPartitionResponseTopicPartition, len(asked.Partitions))
		for i, proposal := range asked.Partitions {
			results[i].Partition = proposal.Partition
			refused := unknownTopic
			if t != nil {
				refused = m.propose(t.partitions[proposal.Partition], req, proposal, &results[i])
			}
			if refused != nil {
				results[i].ErrorCode = refused.Code
			}
		}
		resp.Topics = append(resp.Topics, kmsg.AlterPartitionResponseTopic{Topic: asked.Topic, TopidID: asked.TopicID, Partitions: results})
	}
	return reply
}

func (m *Machine) propose(p *partition, req *kmsg.AlterPartitionRequest, proposal kmsg.AlterPartitionRequestTopicPartition,
	result *kmsg.AlterPartitionResponseTopicPartition,
) *kerr.Error {
	if p == nil || !p.served() {
		return kerr.UnknownTopicOrPartition
	}
	members := proposedMembers(req.Version, proposal)
	change := &isrChange{version: p.state.Version, recovering: proposal.LeaderRecoveryState == 1, result: result}
	for _, member := range members {
		change.isr = append(change.isr, member.BrokerID)
	}
	switch state := p.state; {
	case proposal.LeaderEpoch > state.LeaderEpoch || proposal.PartitionEpoch > state.Version:
		return kerr.NotController // The leader has heard from a later controller.
	case proposal.LeaderEpoch < state.LeaderEpoch:
		return kerr.FencedLeaderEpoch
	case req.BrokerID != state.Leader || p.isrChange != nil:
		return kerr.InvalidRequest
	case change.recovering == state.Recovering && sameMembers(change.isr, state.ISR):
		change.accept(state) // A retry of a request whose reply was lost.
		return nil
	case proposal.PartitionEpoch < state.Version:
		// The leader has missed a change, and would make no other until it gets a new epoch.
		p.newEpoch = true
		m.touched.add(p)
		return kerr.InvalidUpdateVersion
	case !change.possibleAfter(state) || proposal.LeaderRecoveryState&^1 != 0:
		return kerr.InvalidRequest
	}
	for _, member := range members {
		if slices.Contains(p.state.ISR, member.BrokerID) || m.mayJoinISR(p, member) {
			continue
		}
		switch req.Version {
		case 0:
			// A Kafka 2.8 leader that is refused proposes nothing more in its epoch. It does adopt the ISR of a reply.
			change.isr = without(change.isr, []int32{member.BrokerID})
		case 1:
			return kerr.OperationNotAttempted
		default:
			return kerr.IneligibleReplica
		}
	}
	result.ErrorCode = kerr.InvalidUpdateVersion.Code // Stands unless the write succeeds.
	p.isrChange = change
	m.touched.add(p)
	return nil
}

type isrMember = kmsg.AlterPartitionRequestTopicPartitionNewEpochISR

func proposedMembers(version int16, proposal kmsg.AlterPartitionRequestTopicPartition) []isrMember {
	if version >= 3 {
		return proposal.NewEpochISR
	}
	members := make([]isrMember, len(proposal.NewISR))
	for i, id := range proposal.NewISR {
		members[i] = isrMember{BrokerID: id, BrokerEpoch: unknownBrokerEpoch}
	}
	return members
}

// possibleAfter reports whether the proposal is well formed. Only an unclean election starts a
// recovery, and the leader stays alone in the ISR until it has ended (KIP-704).
func (c *isrChange) possibleAfter(state znode.State) bool {
	if c.recovering && (!state.Recovering || len(c.isr) > 1) {
		return false
	}
	return znode.CheckReplicas(c.isr) == nil && slices.Contains(c.isr, state.Leader)
}

// mayJoinISR refuses a replica that is down or leaving (KIP-841), and one that caught up under an
// earlier broker epoch (KIP-903).
func (m *Machine) mayJoinISR(p *partition, member isrMember) bool {
	if !slices.Contains(p.assignment.Replicas, member.BrokerID) || !m.eligible(p, member.BrokerID) {
		return false
	}
	return member.BrokerEpoch == unknownBrokerEpoch || member.BrokerEpoch == m.brokers[member.BrokerID].Epoch
}
