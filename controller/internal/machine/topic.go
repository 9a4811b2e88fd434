package machine

import (
	"cmp"
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/internal/store/znode"
)

type topic struct {
	name       string
	id         kafka.TopicID // Zero until one has been stored. Brokers hear nothing of the topic before.
	created    int64         // Tells the node from an earlier one of the same name.
	version    int32
	partitions map[int32]*partition

	attempts  int  // Writes that have failed in a row.
	deleting  bool // For good: a deletion cannot be called off.
	undeleted int  // Replicas that have yet to confirm the deletion.
}

func (t *topic) identified() bool { return t.id.Known() }

func byName(a, b *topic) int { return cmp.Compare(a.name, b.name) }

func topicNames(topics []*topic) []string {
	names := make([]string, len(topics))
	for i, t := range topics {
		names[i] = t.name
	}
	return names
}

// HasTopic reports whether the machine knows of a topic.
func (m *Machine) HasTopic(name string) bool { return m.topics[name] != nil }

// TopicGone reports that a topic's node no longer exists.
func (m *Machine) TopicGone(name string) {
	if t := m.topics[name]; t != nil {
		m.abandon(t)
	}
}

// TopicsRead reports the contents of topic nodes, known or new. As in Kafka, a change to the
// replicas of a known partition is ignored: that takes a reassignment.
func (m *Machine) TopicsRead(nodes []znode.Topic) {
	// Of two nodes with one id, the older must win.
	nodes = slices.Clone(nodes)
	slices.SortStableFunc(nodes, func(a, b znode.Topic) int { return cmp.Compare(a.Created, b.Created) })
	for _, node := range nodes {
		if t := m.topics[node.Name]; t != nil && t.created != node.Created {
			m.abandon(t)
		}
		if owner := m.topicsByID[node.ID]; owner != nil && owner.name != node.Name {
			m.log.Warn("skipping a topic that has the id of another", "topic", node.Name, "other", owner.name)
			continue
		}
		t := m.topics[node.Name]
		if t == nil {
			t = &topic{name: node.Name, created: node.Created, partitions: make(map[int32]*partition, len(node.Partitions))}
			m.topics[t.name] = t
		}
		if !t.deleting {
			m.update(t, node)
		}
	}
}

func (m *Machine) update(t *topic, node znode.Topic) {
	t.version = node.Version
	for index, assignment := range node.Partitions {
		if t.partitions[index] == nil {
			p := &partition{topic: t, index: index}
			t.partitions[index] = p
			m.assign(p, assignment)
			m.unread.add(p)
		}
	}
	m.identify(t, node.ID)
	// Old tools write the node without its id, and the logs on disk still bear it.
	if !t.identified() || t.id != node.ID {
		m.unwritten.add(t)
	}
}

// identify gives a topic its first id.
func (m *Machine) identify(t *topic, id kafka.TopicID) {
	if t.identified() || !id.Known() {
		return
	}
	t.id = id
	m.topicsByID[id] = t
	for _, p := range t.partitions {
		m.touched.add(p)
		m.announce(p)
	}
}

// planTopics returns the topic nodes that need an id or have assignments waiting.
func (m *Machine) planTopics() WriteTopics {
	var writes WriteTopics
	for _, t := range m.unwritten.take(byName) {
		if t.deleting {
			continue
		}
		node := znode.Topic{Name: t.name, ID: t.id, Version: t.version, Partitions: make(map[int32]znode.Assignment, len(t.partitions))}
		if !t.identified() {
			node.ID = m.settings.NewTopicID()
		}
		for index, p := range t.partitions {
			node.Partitions[index] = p.planned()
		}
		writes = append(writes, node)
	}
	return writes
}

// TopicWritten reports the outcome of one of [WriteTopics].
func (m *Machine) TopicWritten(node znode.Topic, err error) {
	t := m.topics[node.Name]
	if err != nil && t.attempts+1 < maxAttempts {
		t.attempts++
		m.unreadTopics.add(t)
		m.unwritten.add(t)
		return
	}
	t.attempts = 0
	if err != nil {
		m.log.Error("cannot write a topic's assignment", "topic", t.name, "error", err)
		for _, p := range t.partitions {
			p.wanted = nil
		}
		return
	}
	t.version++
	m.identify(t, node.ID)
	for _, p := range t.partitions {
		if p.wanted != nil {
			m.reassigned(p)
		}
	}
}
