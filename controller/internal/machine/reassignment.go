package machine

import (
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store/znode"
)

// A reassignment has two steps, both kept in the topic's node, so that any controller can take the
// second. First the new replicas are added to the old. Once all the new ones are in sync, the old
// ones are dropped.

func isMoving(a znode.Assignment) bool { return len(a.Adding)+len(a.Removing) > 0 }

func origin(a znode.Assignment) []int32 { return without(a.Replicas, a.Adding) }

func target(a znode.Assignment) []int32 { return without(a.Replicas, a.Removing) }

// toward returns the assignment that moves a partition to the replicas, in place of any move under way.
func toward(a znode.Assignment, replicas []int32) znode.Assignment {
	removing := without(origin(a), replicas)
	all := slices.Concat(replicas, removing)
	return znode.Assignment{Replicas: all, Adding: without(all, origin(a)), Removing: removing}
}

// move starts, redirects or, given the original replicas, cancels a reassignment.
func (m *Machine) move(p *partition, replicas []int32) refusal {
	if err := znode.CheckReplicas(replicas); err != nil {
		return refusal{kerr.InvalidReplicaAssignment, fmt.Sprintf("Cannot reassign: %v.", err)}
	}
	if slices.Equal(replicas, target(p.planned())) {
		return refusal{}
	}
	wanted := toward(p.assignment, replicas)
	if err := znode.CheckReplicas(wanted.Replicas); err != nil {
		return refusal{kerr.InvalidReplicaAssignment, fmt.Sprintf("Cannot reassign: with the old replicas, %v.", err)}
	}
	if complete, kept := m.keepsComplete(p, wanted.Replicas); p.condition == stored && !kept {
		return refusal{kerr.InvalidReplicaAssignment, fmt.Sprintf("This would delete the only replicas that are in sync, %v.", complete)}
	}
	p.wanted, p.newEpoch = &wanted, true
	m.touched.add(p)
	return refusal{}
}

// keepsComplete returns the replicas that are the last to have every committed record, and whether enough of them stay.
func (m *Machine) keepsComplete(p *partition, staying []int32) (complete []int32, kept bool) {
	if complete = m.survivors(p); len(complete) > 0 {
		return complete, len(within(complete, staying)) > 0
	}
	c := m.claimsOf(p)
	if len(within(p.state.ISR, staying)) == 0 {
		return p.state.ISR, false
	}
	// Any of them may turn out to be the only one, as those that are away can return unsure too.
	return c.all(), len(without(c.all(), staying)) == 0
}

func (m *Machine) finishMoveIfCaughtUp(p *partition) {
	assignment := p.planned()
	if !isMoving(assignment) {
		return
	}
	if replicas := target(assignment); len(replicas) > 0 && len(without(replicas, m.survivors(p))) == 0 {
		p.wanted, p.newEpoch = &znode.Assignment{Replicas: replicas}, true
	}
}

// reassigned takes note that the wanted assignment is in the store.
func (m *Machine) reassigned(p *partition) {
	for _, id := range without(p.assignment.Replicas, p.wanted.Replicas) {
		m.evicted.add(id, p)
		if b := m.brokers[id]; b != nil {
			b.erase.add(p)
		}
	}
	m.assign(p, *p.wanted)
	p.wanted = nil
	m.log.Debug("partition assignment changed", "partition", p.name(),
		"replicas", p.assignment.Replicas, "adding", p.assignment.Adding, "removing", p.assignment.Removing)
	m.touched.add(p)
	m.announce(p)
	if !isMoving(p.assignment) {
		m.moveList.drop(p.name())
	}
}

// AlterReassignments starts reassignments, and cancels those whose replica list is null.
func (m *Machine) AlterReassignments(req *kmsg.AlterPartitionAssignmentsRequest) (reply func() *kmsg.AlterPartitionAssignmentsResponse) {
	resp := req.ResponseKind().(*kmsg.AlterPartitionAssignmentsResponse)
	resp.AllowReplicationFactorChange = req.AllowReplicationFactorChange || req.Version == 0
	accepted := map[*partition]*kmsg.AlterPartitionAssignmentsResponseTopicPartition{}
	targets := map[*partition][]int32{}
	for _, topic := range req.Topics {
		results := make([]kmsg.AlterPartitionAssignmentsResponseTopicPartition, len(topic.Partitions))
		for i, asked := range topic.Partitions {
			p := m.find(topic.Topic, asked.Partition)
			refused := refusal{kerr.InvalidRequest, "The request names the partition twice."}
			if accepted[p] == nil {
				refused = m.alterReassignment(p, asked.Replicas, resp.AllowReplicationFactorChange)
			}
			if refused.err == nil {
				accepted[p], targets[p] = &results[i], target(p.planned())
				m.moveList.drop(p.name()) // The latest request wins.
			}
			results[i].Partition = asked.Partition
			results[i].ErrorCode, results[i].ErrorMessage = refused.wire()
		}
		resp.Topics = append(resp.Topics, kmsg.AlterPartitionAssignmentsResponseTopic{Topic: topic.Topic, Partitions: results})
	}
	return func() *kmsg.AlterPartitionAssignmentsResponse {
		for p, result := range accepted {
			if !slices.Equal(target(p.assignment), targets[p]) {
				failure := refusal{kerr.UnknownServerError, "The reassignment could not be stored; the controller's log says why."}
				result.ErrorCode, result.ErrorMessage = failure.wire()
			}
		}
		return resp
	}
}

func (m *Machine) alterReassignment(p *partition, replicas []int32, mayResize bool) refusal {
	switch {
	case p == nil || p.topic.deleting:
		return noSuchPartition
	case replicas == nil && !isMoving(p.assignment):
		return refusal{kerr.NoReassignmentInProgress, "The partition is not being reassigned."}
	case replicas == nil:
		return m.move(p, origin(p.assignment))
	}
	for _, id := range without(replicas, origin(p.assignment)) {
		if b := m.brokers[id]; b == nil || b.stopping {
			return refusal{kerr.InvalidReplicaAssignment, fmt.Sprintf("Broker %d is not live.", id)}
		}
	}
	// During a move, the factor is the one that the move will leave.
	if factor := len(target(p.planned())); !mayResize && len(replicas) != factor && znode.CheckReplicas(replicas) == nil {
		return refusal{kerr.InvalidReplicationFactor, fmt.Sprintf("The replication factor would change from %d to %d.", factor, len(replicas))}
	}
	return m.move(p, replicas)
}

// ListReassignments returns the reassignments under way, of all partitions if the list is null.
func (m *Machine) ListReassignments(req *kmsg.ListPartitionReassignmentsRequest) *kmsg.ListPartitionReassignmentsResponse {
	var listed set[*partition]
	if req.Topics == nil {
		listed = maps.Clone(m.moving)
	}
	for _, topic := range req.Topics {
		for _, index := range topic.Partitions {
			if p := m.find(topic.Topic, index); m.moving.has(p) {
				listed.add(p)
			}
		}
	}
	resp := req.ResponseKind().(*kmsg.ListPartitionReassignmentsResponse)
	for t, partitions := range perTopic(listed.take(byPartition)) {
		topic := kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.name}
		for _, p := range partitions {
			topic.Partitions = append(topic.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
				Partition: p.index, Replicas: p.assignment.Replicas,
				AddingReplicas: p.assignment.Adding, RemovingReplicas: p.assignment.Removing,
			})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}
