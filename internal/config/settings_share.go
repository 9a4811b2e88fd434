package config

import "strconv"

// The share coordinator, and delivery to share groups.
var (
	ShareStateTopicNumPartitions = declare(shareGroups, "share.coordinator.state.topic.num.partitions", intFrom(1), "50",
		"Partitions with which __share_group_state is created.")
	ShareStateTopicReplicationFactor = declare(shareGroups, "share.coordinator.state.topic.replication.factor", shortFrom(1), "3",
		"Replicas with which __share_group_state is created. Share groups wait until that many brokers are up.").embedded("1")
	ShareStateTopicMinISR = declare(shareGroups, "share.coordinator.state.topic.min.isr", shortFrom(1), "2",
		"The min.insync.replicas of __share_group_state.").embedded("1")
	shareStateTopicSegmentBytes = declare(shareGroups, "share.coordinator.state.topic.segment.bytes", intFrom(1), "104857600",
		"The segment size of __share_group_state.")
	ShareStateTopicPruneInterval = declare(shareGroups, "share.coordinator.state.topic.prune.interval.ms", intMillisFrom(1), "300000",
		"How often __share_group_state is trimmed, and the state of deleted topics is dropped.")
	ShareUpdatesPerSnapshot = declare(shareGroups, "share.coordinator.snapshot.update.records.per.snapshot", intFrom(0), "500",
		"How many updates of a group's state in a partition are written between two snapshots of it.")
	ShareLoadBufferSize = declare(shareGroups, "share.coordinator.load.buffer.size", intFrom(1), "5242880",
		"Bytes read at a time when a share coordinator loads its state.")
	ShareWriteTimeout = declare(shareGroups, "share.coordinator.write.timeout.ms", intMillisFrom(1), "5000",
		"How long a request waits for the state of a share group to be replicated.")
	ShareMaxSessions = declare(shareGroups, "group.share.max.share.sessions", intFrom(1), "2000",
		"The most share sessions on one broker.")
)

// ShareStateTopicSettings returns the settings with which __share_group_state is created on so many brokers.
// The coordinator trims it, as compaction would drop updates that still count.
func (b *Broker) ShareStateTopicSettings(brokers int) map[string]string {
	return map[string]string{
		TopicCleanupPolicy.Key():               "delete",
		"retention.ms":                         "-1",
		"retention.bytes":                      "-1",
		TopicSegmentBytes.Key():                strconv.Itoa(shareStateTopicSegmentBytes.Of(b)),
		TopicCompressionType.Key():             "producer",
		TopicUncleanLeaderElectionEnable.Key(): "false",
		TopicMinInsyncReplicas.Key():           strconv.Itoa(b.Fitted(ShareStateTopicMinISR, brokers)),
	}
}
