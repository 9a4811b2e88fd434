package config

import "time"

// Group is the settings of one consumer or share group.
type Group struct {
	Consumer, Share Pace
	Delivery        Delivery
}

// Pace is the timing of a group's membership.
type Pace struct{ Session, Heartbeat, Assignment time.Duration }

// Delivery is how a share group is handed records.
type Delivery struct {
	RecordLock            time.Duration
	Limit, MaxRecordLocks int
	Reset                 OffsetReset
	ReadCommitted, Renew  bool
}

// OffsetReset is where a share group begins in a partition: at the end, unless a field is set.
type OffsetReset struct {
	Earliest bool
	Age      time.Duration // at the first record that is no older than this
}

// GroupDefaults returns the settings of a group that has none of its own.
func (b *Broker) GroupDefaults() Group {
	return Group{
		Consumer: Pace{groupConsumerSessionTimeout.Of(b), groupConsumerHeartbeatInterval.Of(b), groupConsumerAssignmentInterval.Of(b)},
		Share:    Pace{groupShareSessionTimeout.Of(b), groupShareHeartbeatInterval.Of(b), groupShareAssignmentInterval.Of(b)},
		Delivery: Delivery{
			RecordLock: groupShareRecordLockDuration.Of(b), Limit: groupShareDeliveryCountLimit.Of(b),
			MaxRecordLocks: groupSharePartitionMaxRecordLocks.Of(b), Renew: true,
		},
	}
}
