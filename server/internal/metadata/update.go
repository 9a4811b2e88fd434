package metadata

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// deletedLeader in an update removes the partition.
const deletedLeader = -2

// impliedListener returns the listener name of a request too old to carry one, which is that of its security protocol.
func impliedListener(protocol int16) string {
	if protocol < 0 || int(protocol) >= len(kafka.SecurityProtocols) {
		return ""
	}
	return kafka.SecurityProtocols[protocol]
}

// Removed lists the partitions that an update took from one topic.
type Removed struct {
	Topic   string
	Indexes []int32
}

// Update applies a request that the caller has checked against stale
// controllers. Its brokers replace the known ones; its partitions are merged in.
func (c *Cache) Update(req *kmsg.UpdateMetadataRequest) (removed []Removed) {
	brokers := brokersOf(req)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.brokers, c.controller = brokers, max(req.ControllerID, NoBroker)
	for _, update := range topicsOf(req) {
		if indexes := c.updateTopicLocked(update); len(indexes) > 0 {
			removed = append(removed, Removed{update.Topic, indexes})
		}
	}
	c.announceLocked()
	return removed
}

// Remove drops topics that the cache has returned, except those that an update has touched since.
func (c *Cache) Remove(topics []*Topic) (removed []Removed) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, topic := range topics {
		if c.topics[topic.Name] != topic {
			continue
		}
		c.dropLocked(topic)
		c.topicsVersion.Add(1)
		c.countReplicasLocked(-1, topic.Partitions...)
		indexes := make([]int32, len(topic.Partitions))
		for i, p := range topic.Partitions {
			indexes[i] = p.Index
		}
		removed = append(removed, Removed{topic.Name, indexes})
	}
	c.announceLocked()
	return removed
}

func (c *Cache) announceLocked() {
	close(c.changed)
	c.changed = make(chan struct{})
}

func (c *Cache) dropLocked(topic *Topic) {
	delete(c.topics, topic.Name)
	delete(c.topicsByID, topic.ID)
	c.partitions -= len(topic.Partitions)
}

func (c *Cache) updateTopicLocked(update kmsg.UpdateMetadataRequestTopicState) (removed []int32) {
	topic := &Topic{Name: update.Topic, ID: update.TopicID}
	var known []*Partition
	old := c.topics[topic.Name]
	if old != nil {
		c.dropLocked(old)
		topic.ID = cmp.Or(topic.ID, old.ID)
		// Under a new id it is another topic, whose predecessor's deletion we missed.
		if old.ID == topic.ID || !old.ID.Known() {
			known = old.Partitions
		} else {
			c.countReplicasLocked(-1, old.Partitions...)
		}
	}
	topic.Partitions, removed = c.mergeLocked(known, update.PartitionStates)
	if len(topic.Partitions) != len(known) || old != nil && old.ID != topic.ID {
		c.topicsVersion.Add(1)
	}
	if len(topic.Partitions) == 0 {
		return removed
	}
	c.topics[topic.Name] = topic
	if topic.ID.Known() {
		c.topicsByID[topic.ID] = topic
	}
	c.partitions += len(topic.Partitions)
	return removed
}

func (c *Cache) countReplicasLocked(change int, partitions ...*Partition) {
	for _, p := range partitions {
		for _, id := range p.Replicas {
			c.replicas[id] += change
			if c.replicas[id] == 0 {
				delete(c.replicas, id)
			}
		}
	}
}

func (c *Cache) mergeLocked(
	known []*Partition, updates []kmsg.UpdateMetadataRequestTopicPartition,
) (merged []*Partition, removed []int32) {
	slices.SortStableFunc(updates, func(a, b kmsg.UpdateMetadataRequestTopicPartition) int {
		return cmp.Compare(a.Partition, b.Partition)
	})
	merged = make([]*Partition, 0, max(len(known), len(updates)))
	for _, u := range updates {
		for len(known) > 0 && known[0].Index <= u.Partition {
			merged = append(merged, known[0])
			known = known[1:]
		}
		if last := len(merged) - 1; last >= 0 && merged[last].Index == u.Partition {
			c.countReplicasLocked(-1, merged[last])
			merged = merged[:last]
		}
		if u.Leader == deletedLeader {
			removed = append(removed, u.Partition)
			continue
		}
		merged = append(merged, &Partition{u.Partition, u.Leader, u.LeaderEpoch, u.Replicas, u.ISR, u.OfflineReplicas})
		c.countReplicasLocked(1, merged[len(merged)-1])
	}
	return append(merged, known...), removed
}

// topicsOf groups the flat partition list of versions before 5.
func topicsOf(req *kmsg.UpdateMetadataRequest) []kmsg.UpdateMetadataRequestTopicState {
	topics := req.TopicStates
	position := map[string]int{}
	for _, p := range req.PartitionStates {
		i, seen := position[p.Topic]
		if !seen {
			i, position[p.Topic] = len(topics), len(topics)
			topics = append(topics, kmsg.UpdateMetadataRequestTopicState{Topic: p.Topic})
		}
		topics[i].PartitionStates = append(topics[i].PartitionStates, p)
	}
	return topics
}

func brokersOf(req *kmsg.UpdateMetadataRequest) []*Broker {
	brokers := make([]*Broker, len(req.LiveBrokers))
	for i, live := range req.LiveBrokers {
		brokers[i] = &Broker{ID: live.ID, Rack: live.Rack}
		if req.Version == 0 {
			brokers[i].Endpoints = []Endpoint{{kafka.Plaintext, live.Host, live.Port}}
		}
		for _, e := range live.Endpoints {
			listener := cmp.Or(e.ListenerName, impliedListener(e.SecurityProtocol))
			brokers[i].Endpoints = append(brokers[i].Endpoints, Endpoint{listener, e.Host, e.Port})
		}
	}
	slices.SortFunc(brokers, func(a, b *Broker) int { return cmp.Compare(a.ID, b.ID) })
	return brokers
}
