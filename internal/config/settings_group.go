package config

const (
	consumerGroups section = "Consumer groups of the new protocol"
	shareGroups    section = "Share groups"
)

// Groups whose members use ConsumerGroupHeartbeat.
var (
	groupConsumerSessionTimeout = declare(consumerGroups, "group.consumer.session.timeout.ms", intMillisFrom(1), "45000",
		"How long a member may be silent before it is dropped.")
	groupConsumerHeartbeatInterval = declare(consumerGroups, "group.consumer.heartbeat.interval.ms", intMillisFrom(1), "5000",
		"How often members are told to heartbeat.")
	groupConsumerAssignmentInterval = declare(consumerGroups, "group.consumer.assignment.interval.ms", intMillisFrom(0), "1000",
		"The least time between two assignments of one group.")
	GroupConsumerMaxSize = declare(consumerGroups, "group.consumer.max.size", intFrom(1), maxIntText,
		"The most members of one group.")
	GroupConsumerAssignors = declare(consumerGroups, "group.consumer.assignors", listOf("uniform", "range"), "uniform,range",
		"The assignors that members may ask for. The first is the default.")
	GroupConsumerMigrationPolicy = declare(consumerGroups, "group.consumer.migration.policy",
		oneOf("bidirectional", "upgrade", "downgrade", "disabled"), "bidirectional",
		"In which directions a group with members may change between the classic protocol and this one.")
)

// Share groups.
var (
	groupShareSessionTimeout = declare(shareGroups, "group.share.session.timeout.ms", intMillisFrom(1), "45000",
		"How long a member may be silent before it is dropped.")
	groupShareHeartbeatInterval = declare(shareGroups, "group.share.heartbeat.interval.ms", intMillisFrom(1), "5000",
		"How often members are told to heartbeat.")
	groupShareAssignmentInterval = declare(shareGroups, "group.share.assignment.interval.ms", intMillisFrom(0), "1000",
		"The least time between two assignments of one group.")
	GroupShareMaxSize = declare(shareGroups, "group.share.max.size", intBetween(1, 1000), "200",
		"The most members of one group.")
	groupShareRecordLockDuration = declare(shareGroups, "group.share.record.lock.duration.ms", intMillisFrom(1000), "30000",
		"How long a member has a record to itself.")
	groupShareDeliveryCountLimit = declare(shareGroups, "group.share.delivery.count.limit", intBetween(2, 10), "5",
		"How often a record is delivered at most.")
	groupSharePartitionMaxRecordLocks = declare(shareGroups, "group.share.partition.max.record.locks", intBetween(100, 10000), "2000",
		"The most records of one partition that a group has in flight.")
)
