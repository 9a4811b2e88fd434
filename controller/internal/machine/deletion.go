package machine

import "slices"

// MarksRead reports the topics that are marked for deletion, and returns the marks that ask for
// nothing and should be removed.
//
// A deletion overrides any reassignment. It ends when every replica has confirmed it, so a dead
// broker or a failed disk holds it up until that broker starts again.
func (m *Machine) MarksRead(names []string) (void []string) {
	for _, name := range names {
		switch t := m.topics[name]; {
		case t == nil:
			m.log.Info("ignoring the deletion of an unknown topic", "topic", name)
			void = append(void, name)
		case !m.settings.DeleteTopics:
			m.log.Warn("ignoring the deletion of a topic, because delete.topic.enable is false", "topic", name)
			void = append(void, name)
		case !t.deleting:
			m.log.Info("deleting topic", "topic", name)
			m.beginDeletion(t)
		}
	}
	return void
}

func (m *Machine) beginDeletion(t *topic) {
	m.withdraw(t)
	for _, p := range t.partitions {
		m.outbox.published.add(p)
		p.undeleted = p.assignment.Replicas
		t.undeleted += len(p.undeleted)
		for _, id := range p.undeleted {
			if b := m.brokers[id]; b != nil {
				b.erase.add(p)
			}
		}
	}
}

// withdraw ends all decisions about a topic.
func (m *Machine) withdraw(t *topic) {
	t.deleting = true
	for _, p := range t.partitions {
		delete(m.unread, p)
		delete(m.moving, p)
		m.endComparison(p)
		m.moveList.drop(p.name())
	}
}

func (m *Machine) replicaDeleted(p *partition, id int32) {
	if !slices.Contains(p.undeleted, id) {
		return
	}
	p.undeleted = without(p.undeleted, []int32{id})
	p.topic.undeleted--
	if p.topic.undeleted == 0 {
		m.erased.add(p.topic)
	}
}

// TopicRemoved reports the outcome of one of [RemoveTopics].
func (m *Machine) TopicRemoved(name string, err error) {
	switch t := m.topics[name]; {
	case err == nil:
		m.log.Info("deleted topic", "topic", name)
		m.forget(t)
	case t.attempts+1 < maxAttempts:
		t.attempts++
		m.erased.add(t)
	default:
		m.log.Error("cannot remove the znodes of a deleted topic", "topic", name, "error", err)
	}
}

// abandon drops a topic whose node someone else has removed. Brokers stop serving it, but nobody
// asked for its data to be deleted, so they keep that.
func (m *Machine) abandon(t *topic) {
	m.log.Warn("a topic's znode was removed; its logs stay on the brokers", "topic", t.name)
	m.withdraw(t)
	m.forget(t)
	for _, p := range t.partitions {
		delete(m.outbox.published, p)
		m.outbox.abandoned.add(p)
	}
}

func (m *Machine) forget(t *topic) {
	delete(m.topics, t.name)
	delete(m.topicsByID, t.id)
	delete(m.erased, t)
	for _, p := range t.partitions {
		for _, id := range p.assignment.Replicas {
			m.unhost(p, id)
		}
		// A deletion names no topic id, so from here on it could hit a new topic of this name.
		for id := range m.evicted {
			m.evicted.remove(id, p)
		}
		for _, b := range m.brokers {
			delete(b.erase, p)
		}
	}
}
