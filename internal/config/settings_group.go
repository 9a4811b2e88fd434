package config

const (
	consumerGroups section = "Consumer groups of the new protocol"
	shareGroups    section = "Share groups"
)

// The help of the bounds, which hold for the broker's value and for each group's own.
const (
	leastSession    = "The shortest session that the broker or a group may set."
	mostSession     = "The longest session that the broker or a group may set."
	leastHeartbeat  = "The shortest heartbeat interval that the broker or a group may set."
	mostHeartbeat   = "The longest heartbeat interval that the broker or a group may set."
	leastAssignment = "The shortest assignment interval that the broker or a group may set."
	mostAssignment  = "The longest assignment interval that the broker or a group may set."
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
	GroupConsumerAssignors = declare(consumerGroups, "group.consumer.assignors", assignors, "uniform,range",
		"The assignors that members may ask for. The first is the default.")
	GroupConsumerMigrationPolicy = declare(consumerGroups, "group.consumer.migration.policy",
		oneOf("bidirectional", "upgrade", "downgrade", "disabled"), "bidirectional",
		"In which directions a group with members may change between the classic protocol and this one.")

	consumerMinSession    = declare(consumerGroups, "group.consumer.min.session.timeout.ms", intMillisFrom(1), "45000", leastSession)
	consumerMaxSession    = declare(consumerGroups, "group.consumer.max.session.timeout.ms", intMillisFrom(1), "60000", mostSession)
	consumerMinHeartbeat  = declare(consumerGroups, "group.consumer.min.heartbeat.interval.ms", intMillisFrom(1), "5000", leastHeartbeat)
	consumerMaxHeartbeat  = declare(consumerGroups, "group.consumer.max.heartbeat.interval.ms", intMillisFrom(1), "15000", mostHeartbeat)
	consumerMinAssignment = declare(consumerGroups, "group.consumer.min.assignment.interval.ms", intMillisFrom(0), "0", leastAssignment)
	consumerMaxAssignment = declare(consumerGroups, "group.consumer.max.assignment.interval.ms", intMillisFrom(0), "15000", mostAssignment)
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
	groupShareRecordLockDuration = declare(shareGroups, "group.share.record.lock.duration.ms", intMillisBetween(1000, 3600000), "30000",
		"How long a member has a record to itself.")
	groupShareDeliveryCountLimit = declare(shareGroups, "group.share.delivery.count.limit", intBetween(2, 10), "5",
		"How often a record is delivered at most.")
	groupSharePartitionMaxRecordLocks = declare(shareGroups, "group.share.partition.max.record.locks", intBetween(100, 10000), "2000",
		"The most records of one partition that a group has in flight.")

	shareMinSession    = declare(shareGroups, "group.share.min.session.timeout.ms", intMillisFrom(1), "45000", leastSession)
	shareMaxSession    = declare(shareGroups, "group.share.max.session.timeout.ms", intMillisFrom(1), "60000", mostSession)
	shareMinHeartbeat  = declare(shareGroups, "group.share.min.heartbeat.interval.ms", intMillisFrom(1), "5000", leastHeartbeat)
	shareMaxHeartbeat  = declare(shareGroups, "group.share.max.heartbeat.interval.ms", intMillisFrom(1), "15000", mostHeartbeat)
	shareMinAssignment = declare(shareGroups, "group.share.min.assignment.interval.ms", intMillisFrom(0), "0", leastAssignment)
	shareMaxAssignment = declare(shareGroups, "group.share.max.assignment.interval.ms", intMillisFrom(0), "15000", mostAssignment)

	shareMinLockDuration = declare(shareGroups, "group.share.min.record.lock.duration.ms", intMillisBetween(1000, 30000), "15000",
		"The shortest lock that the broker or a group may set.")
	shareMaxLockDuration = declare(shareGroups, "group.share.max.record.lock.duration.ms", intMillisBetween(30000, 3600000), "60000",
		"The longest lock that the broker or a group may set.")
	shareMinDeliveries = declare(shareGroups, "group.share.min.delivery.count.limit", intBetween(2, 5), "2",
		"The lowest limit of deliveries that the broker or a group may set.")
	shareMaxDeliveries = declare(shareGroups, "group.share.max.delivery.count.limit", intBetween(5, 25), "10",
		"The highest limit of deliveries that the broker or a group may set.")
	shareMinLocks = declare(shareGroups, "group.share.min.partition.max.record.locks", intBetween(100, 2000), "100",
		"The lowest limit of records in flight that the broker or a group may set.")
	shareMaxLocks = declare(shareGroups, "group.share.max.partition.max.record.locks", intBetween(2000, 10000), "4000",
		"The highest limit of records in flight that the broker or a group may set.")
)

// What one group can set for itself. Each is named after the broker's setting, without "group.".
var (
	consumerSession = bounded(groupConsumerSessionTimeout, consumerMinSession, consumerMaxSession,
		func(g *Group, n int64) { g.Consumer.Session = millis(n) })
	consumerHeartbeat = bounded(groupConsumerHeartbeatInterval, consumerMinHeartbeat, consumerMaxHeartbeat,
		func(g *Group, n int64) { g.Consumer.Heartbeat = millis(n) })
	_ = bounded(groupConsumerAssignmentInterval, consumerMinAssignment, consumerMaxAssignment,
		func(g *Group, n int64) { g.Consumer.Assignment = millis(n) })

	shareSession = bounded(groupShareSessionTimeout, shareMinSession, shareMaxSession,
		func(g *Group, n int64) { g.Share.Session = millis(n) })
	shareHeartbeat = bounded(groupShareHeartbeatInterval, shareMinHeartbeat, shareMaxHeartbeat,
		func(g *Group, n int64) { g.Share.Heartbeat = millis(n) })
	_ = bounded(groupShareAssignmentInterval, shareMinAssignment, shareMaxAssignment,
		func(g *Group, n int64) { g.Share.Assignment = millis(n) })

	_ = bounded(groupShareRecordLockDuration, shareMinLockDuration, shareMaxLockDuration,
		func(g *Group, n int64) { g.Delivery.RecordLock = millis(n) })
	_ = bounded(groupShareDeliveryCountLimit, shareMinDeliveries, shareMaxDeliveries,
		func(g *Group, n int64) { g.Delivery.Limit = int(n) })
	_ = bounded(groupSharePartitionMaxRecordLocks, shareMinLocks, shareMaxLocks,
		func(g *Group, n int64) { g.Delivery.MaxRecordLocks = int(n) })
)

// Group settings with no counterpart on the broker.
var (
	_ = groupOnly("share.auto.offset.reset", offsetReset, "latest",
		"Where the group begins in a partition for which it has no offset.",
		func(g *Group, reset OffsetReset) { g.Delivery.Reset = reset })
	_ = groupOnly("share.isolation.level", oneOf("read_uncommitted", "read_committed"), "read_uncommitted",
		"With `read_committed`, members get no records of open or aborted transactions.",
		func(g *Group, level string) { g.Delivery.ReadCommitted = level == "read_committed" })
	_ = groupOnly("share.renew.acknowledge.enable", boolean, "true",
		"Whether a member may renew its lock on a record.",
		func(g *Group, enabled bool) { g.Delivery.Renew = enabled })
)

// groupRefusals are the group settings of Kafka 4 that a group cannot have here.
var groupRefusals = []refusal{
	{lacks: "streams groups", keys: []string{"streams.*"}},
	{lacks: "dead-letter topics", keys: []string{"errors.deadletterqueue.*"}},
	{lacks: "separate threads for assignors", keys: []string{"consumer.assignor.offload.enable", "share.assignor.offload.enable"}},
}
