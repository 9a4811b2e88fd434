package offsets

import (
	"math"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// Usage says until when a group needed its offsets.
type Usage struct {
	// Everything is set while there is no telling which offsets the members need.
	Everything bool
	// Topics are those that members consume now.
	Topics map[string]bool
	// LastMemberMs is when an empty group lost its last member, and otherwise 0.
	LastMemberMs int64
}

// Expired returns the partitions that are due for a tombstone: those neither
// used nor committed to for retentionMs, and the orphans.
func (t *Table) Expired(nowMs, retentionMs int64, usage Usage) []kafka.Partition {
	var expired []kafka.Partition
	for p, s := range t.slots() {
		unused := !usage.Everything && !usage.Topics[p.Topic]
		if s.stable() && (s.orphaned || unused && s.commit.expired(nowMs, retentionMs, usage.LastMemberMs)) {
			expired = append(expired, p)
		}
	}
	return expired
}

func (c *commit) expired(nowMs, retentionMs, lastMemberMs int64) bool {
	if c.ExpireTimeMs != 0 {
		return c.ExpireTimeMs <= nowMs
	}
	return max(c.CommitTimeMs, lastMemberMs) <= nowMs-retentionMs
}

// ExpireTime returns the ExpireTimeMs of an offset whose client chose its own retention.
func ExpireTime(nowMs, retentionMs int64) int64 {
	return max(1, nowMs+min(retentionMs, math.MaxInt64-nowMs))
}

// Orphan hides the offsets of deleted partitions, given by topic, and returns
// those that need a tombstone. A new topic of the same name must not inherit
// them, even if the tombstones cannot be written yet.
func (t *Table) Orphan(deleted map[string][]int32) []kafka.Partition {
	var orphans []kafka.Partition
	for topic, slots := range t.topics {
		for _, index := range deleted[topic] {
			if s := slots[index]; s != nil {
				s.orphaned = true
				orphans = append(orphans, kafka.Partition{Topic: topic, Index: index})
			}
		}
	}
	return orphans
}

// OrphanOne hides a committed offset, and reports whether no write or transaction is about to replace it.
func (t *Table) OrphanOne(p kafka.Partition) (stable bool) {
	s := t.find(p)
	s.orphaned = true
	return s.stable()
}
