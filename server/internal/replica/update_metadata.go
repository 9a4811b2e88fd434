package replica

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/waiting"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

const storeRetryDelay = time.Second

// controllerLink is one controller speaking to one registration of this broker.
// Within that no request is lost, but what was queued when either changed is.
type controllerLink struct {
	controllerEpoch int32
	brokerEpoch     int64
}

// UpdateMetadata carries out the request of that name.
func (m *Manager) UpdateMetadata(req *kmsg.UpdateMetadataRequest) error {
	m.controlMu.Lock()
	defer m.controlMu.Unlock()
	if err := m.admitControllerLocked(req.ControllerEpoch); err != nil {
		return err
	}
	if from := (controllerLink{req.ControllerEpoch, req.BrokerEpoch}); from != m.controllerLink {
		m.controllerLink = from
		if known := m.opts.Metadata.Topics(); len(known) > 0 {
			m.running.Go(func() { m.dropDeletedTopics(known) })
		}
	}
	m.removedLocked(m.opts.Metadata.Update(req))
	m.retireReassignedLocked(req.TopicStates)
	m.replaceUnfitLocked()
	m.fetchers.flush()
	return nil
}

func (m *Manager) removedLocked(removed []metadata.Removed) {
	if len(removed) == 0 {
		return
	}
	for _, r := range removed {
		if m.opts.Metadata.Topic(r.Topic) == nil {
			m.opts.Topics.Forget(r.Topic)
		}
	}
	m.opts.Observer.Deleted(removed)
}

// retireReassignedLocked ends the roles that were given up without this broker
// hearing of it. A leader among them would go on taking writes that nobody reads.
func (m *Manager) retireReassignedLocked(topics []kmsg.UpdateMetadataRequestTopicState) {
	for _, topic := range topics {
		for _, state := range topic.PartitionStates {
			p := m.partitions.get(engine.Partition{Topic: topic.Topic, Index: state.Partition})
			if p == nil || slices.Contains(state.Replicas, m.opts.BrokerID) {
				continue
			}
			if log, epoch, _ := p.standing(); log != nil && (state.LeaderEpoch > epoch || ofAnotherTopic(log, topic.TopicID)) {
				m.retireLocked(p)
			}
		}
	}
}

// dropDeletedTopics forgets those of the known topics that the store no longer
// has. No controller mentions a topic again once its deletion has ended.
func (m *Manager) dropDeletedTopics(known []*metadata.Topic) {
	names, err := znode.LatestTopicNames(m.stopped, m.opts.Store)
	for ; err != nil; names, err = znode.LatestTopicNames(m.stopped, m.opts.Store) {
		if waiting.Sleep(m.stopped, storeRetryDelay) != nil {
			return
		}
		m.peerLog.Warn("cannot look for deleted topics; retrying", "error", err)
	}
	m.controlMu.Lock()
	defer m.controlMu.Unlock()
	deleted := slices.DeleteFunc(known, func(topic *metadata.Topic) bool {
		_, exists := slices.BinarySearch(names, topic.Name)
		return exists
	})
	removed := m.opts.Metadata.Remove(deleted)
	for _, topic := range deleted {
		if m.opts.Metadata.Topic(topic.Name) == nil {
			m.log.Info("forgot a topic whose deletion this broker had missed", "topic", topic.Name)
			m.retireTopicLocked(topic)
		}
	}
	m.fetchers.flush()
	m.removedLocked(removed)
}

// retireTopicLocked spares a new topic of the same name, whose roles come before its metadata.
func (m *Manager) retireTopicLocked(topic *metadata.Topic) {
	for _, state := range topic.Partitions {
		if p := m.partitions.get(engine.Partition{Topic: topic.Name, Index: state.Index}); p != nil {
			if log, _, _ := p.standing(); log != nil && !ofAnotherTopic(log, topic.ID) {
				m.retireLocked(p)
			}
		}
	}
}
