package machine

import (
	"cmp"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/internal/store/znode"
)

// condition is what the machine knows about a partition's state node.
type condition int8

const (
	unknown   condition = iota // Not read yet.
	absent                     // No replica has been live since the partition was created.
	stored                     // The only condition in which partition.state means anything.
	malformed                  // Left alone: guessing an ISR could lose data.
)

type partition struct {
	topic      *topic
	index      int32
	assignment znode.Assignment
	condition  condition
	state      znode.State

	comparison *comparison // Nil unless logs are being compared.
	leftovers  set[int32]  // Brokers that last answered that their log is an earlier topic's.

	undeleted []int32 // Replicas that have yet to confirm the topic's deletion.

	// What the next write of the state node is to take into account.
	intent
	wanted   *znode.Assignment // To be stored once the leader epoch has been raised.
	doubtful *znode.State      // A write that failed, and may have been applied all the same.
	attempts int               // Writes that have failed in a row.
}

// intent is cleared by the write that honours it, or by finding that no write is needed.
type intent struct {
	restarted        []int32    // ISR members that have started anew.
	stoppedUncleanly []int32    // Replicas that may have lost records.
	prefer           bool       // Give leadership to the first replica.
	unclean          bool       // An operator allows an unclean election.
	newEpoch         bool       // Raise the leader epoch even if nothing else changes.
	leaderAnswered   bool       // The leader may be told that it has outlasted the others.
	isrChange        *isrChange // The leader's own proposal.
}

func (p *partition) name() kafka.Partition {
	return kafka.Partition{Topic: p.topic.name, Index: p.index}
}

// served reports whether brokers are told to serve the partition.
func (p *partition) served() bool {
	return p.condition == stored && p.topic.identified() && !p.topic.deleting
}

// planned returns the assignment that the partition has or is about to get.
func (p *partition) planned() znode.Assignment {
	if p.wanted != nil {
		return *p.wanted
	}
	return p.assignment
}

func byPartition(a, b *partition) int {
	if a.topic != b.topic {
		return cmp.Or(byName(a.topic, b.topic), cmp.Compare(a.topic.created, b.topic.created))
	}
	return cmp.Compare(a.index, b.index)
}

func partitionNames(partitions []*partition) []kafka.Partition {
	names := make([]kafka.Partition, len(partitions))
	for i, p := range partitions {
		names[i] = p.name()
	}
	return names
}

func (m *Machine) find(topic string, index int32) *partition {
	if t := m.topics[topic]; t != nil {
		return t.partitions[index]
	}
	return nil
}

// assign records a stored assignment and keeps the indexes in step.
func (m *Machine) assign(p *partition, assignment znode.Assignment) {
	for _, id := range without(p.assignment.Replicas, assignment.Replicas) {
		m.unhost(p, id)
	}
	for _, id := range assignment.Replicas {
		m.hosted.add(id, p)
		m.evicted.remove(id, p)
		if b := m.brokers[id]; b != nil {
			delete(b.erase, p) // That would be sent after its new role, and end it.
		}
	}
	p.assignment = assignment
	if isMoving(assignment) {
		m.moving.add(p)
	} else {
		delete(m.moving, p)
	}
}

func (m *Machine) unhost(p *partition, id int32) {
	m.hosted.remove(id, p)
	if b := m.brokers[id]; b != nil {
		delete(b.failed, p)
		delete(b.retried, p)
		delete(b.shortages, p)
	}
}
