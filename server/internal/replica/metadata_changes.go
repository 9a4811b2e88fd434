package replica

import (
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// MetadataUpdated follows an update of the metadata cache, and is given the states that it brought.
func (m *Manager) MetadataUpdated(topics []kmsg.UpdateMetadataRequestTopicState) {
	m.controlMu.Lock()
	defer m.controlMu.Unlock()
	if m.stopped.Err() != nil {
		return
	}
	m.retireReassignedLocked(topics)
	m.replaceUnfitLocked()
	m.fetchers.flush()
}

// retireReassignedLocked ends the roles that were given up without this broker
// hearing of it. A leader among them would go on taking writes that nobody reads.
func (m *Manager) retireReassignedLocked(topics []kmsg.UpdateMetadataRequestTopicState) {
	for _, topic := range topics {
		for _, state := range topic.PartitionStates {
			p := m.partitions.get(kafka.Partition{Topic: topic.Topic, Index: state.Partition})
			if p == nil || slices.Contains(state.Replicas, m.opts.BrokerID) {
				continue
			}
			if log, epoch, _ := p.standing(); log != nil && (state.LeaderEpoch > epoch || ofAnotherTopic(log, topic.TopicID)) {
				m.retireLocked(p)
			}
		}
	}
}

// RetireTopic ends the roles of a topic whose deletion this broker has missed. It
// spares a new topic of the same name, whose roles come before its metadata.
func (m *Manager) RetireTopic(topic *metadata.Topic) {
	m.controlMu.Lock()
	defer m.controlMu.Unlock()
	for _, state := range topic.Partitions {
		if p := m.partitions.get(kafka.Partition{Topic: topic.Name, Index: state.Index}); p != nil {
			if log, _, _ := p.standing(); log != nil && !ofAnotherTopic(log, topic.ID) {
				m.retireLocked(p)
			}
		}
	}
	m.fetchers.flush()
}
