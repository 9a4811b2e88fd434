package machine

import (
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store/znode"
)

// PreferLeader gives a partition's leadership to its first replica, if that is in sync.
func (m *Machine) PreferLeader(name kafka.Partition) {
	if p := m.find(name.Topic, name.Index); p != nil {
		m.preferLeader(p)
	} else {
		m.log.Warn("ignoring a preferred election for an unknown partition", "partition", name)
	}
}

func (m *Machine) preferLeader(p *partition) {
	p.prefer = true
	m.touched.add(p)
}

func (p *partition) ledByPreferred() bool {
	return p.served() && p.state.Leader == p.assignment.Replicas[0]
}

func (p *partition) led() bool { return p.served() && p.state.Leader != znode.NoLeader }

// Rebalance gives leadership back to each broker that leads too few of the partitions that prefer
// it: those that others lead may be percent of them at most.
func (m *Machine) Rebalance(percent int) {
	for id := range m.brokers {
		preferring := 0
		var displaced []*partition
		for p := range m.hosted[id] {
			if p.served() && p.assignment.Replicas[0] == id {
				preferring++
				if !p.ledByPreferred() {
					displaced = append(displaced, p)
				}
			}
		}
		if len(displaced)*100 > preferring*percent {
			for _, p := range displaced {
				m.preferLeader(p)
			}
		}
	}
}

// The values of ElectionType.
const (
	preferredElection = 0
	uncleanElection   = 1
)

// ElectLeaders holds the elections that an operator asks for. A null list means every partition,
// and then the reply leaves out those that needed no election.
func (m *Machine) ElectLeaders(req *kmsg.ElectLeadersRequest) (reply func() *kmsg.ElectLeadersResponse) {
	resp := req.ResponseKind().(*kmsg.ElectLeadersResponse)
	if req.ElectionType != preferredElection && req.ElectionType != uncleanElection {
		resp.ErrorCode = kerr.InvalidRequest.Code
		return func() *kmsg.ElectLeadersResponse { return resp }
	}
	unclean := req.ElectionType == uncleanElection
	satisfied := (*partition).ledByPreferred
	failure := refusal{kerr.PreferredLeaderNotAvailable, "The preferred replica is offline or not in sync."}
	if unclean {
		satisfied = (*partition).led
		failure = refusal{kerr.EligibleLeadersNotAvailable, "No replica is online."}
	}
	asked := req.Topics
	if asked == nil {
		asked = m.allPartitionsExcept(satisfied)
	}
	held := map[*kmsg.ElectLeadersResponseTopicPartition]*partition{}
	for _, topic := range asked {
		results := make([]kmsg.ElectLeadersResponseTopicPartition, len(topic.Partitions))
		for i, index := range topic.Partitions {
			var refused refusal
			switch p := m.find(topic.Topic, index); {
			case p == nil:
				refused = noSuchPartition
			case p.topic.deleting:
				refused = refusal{kerr.InvalidTopicException, "The topic is being deleted."}
			case satisfied(p):
				refused = refusal{kerr.ElectionNotNeeded, "The partition already has such a leader."}
			default:
				p.prefer, p.unclean = !unclean, unclean
				m.touched.add(p)
				held[&results[i]] = p
			}
			results[i].Partition = index
			results[i].ErrorCode, results[i].ErrorMessage = refused.wire()
		}
		resp.Topics = append(resp.Topics, kmsg.ElectLeadersResponseTopic{Topic: topic.Topic, Partitions: results})
	}
	return func() *kmsg.ElectLeadersResponse {
		for result, p := range held {
			if !satisfied(p) {
				result.ErrorCode, result.ErrorMessage = failure.wire()
			}
		}
		return resp
	}
}

func (m *Machine) allPartitionsExcept(skip func(*partition) bool) []kmsg.ElectLeadersRequestTopic {
	var topics []kmsg.ElectLeadersRequestTopic
	for _, t := range sortedValues(m.topics) {
		var indexes []int32
		for index, p := range t.partitions {
			if !t.deleting && !skip(p) {
				indexes = append(indexes, index)
			}
		}
		slices.Sort(indexes)
		if len(indexes) > 0 {
			topics = append(topics, kmsg.ElectLeadersRequestTopic{Topic: t.name, Partitions: indexes})
		}
	}
	return topics
}
