package ledger

import (
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/internal/coordrecord"
)

// Partitions is a set, kept as a sorted list.
type Partitions []kafka.Partition

// NewPartitions makes a set of list, in place.
func NewPartitions(list []kafka.Partition) Partitions {
	slices.SortFunc(list, kafka.Partition.Compare)
	return slices.Compact(list)
}

// FromTopics is the inverse of ByTopic.
func FromTopics(topics []coordrecord.TxnTopic) Partitions {
	var list []kafka.Partition
	for _, t := range topics {
		for _, index := range t.Partitions {
			list = append(list, kafka.Partition{Topic: t.Topic, Index: index})
		}
	}
	return NewPartitions(list)
}

// ByTopic groups the partitions as records and requests list them.
func (ps Partitions) ByTopic() []coordrecord.TxnTopic {
	var topics []coordrecord.TxnTopic
	for i, p := range ps {
		if i == 0 || p.Topic != ps[i-1].Topic {
			topics = append(topics, coordrecord.TxnTopic{Topic: p.Topic})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, p.Index)
	}
	return topics
}

// Index returns where p stands in the set, if it is there.
func (ps Partitions) Index(p kafka.Partition) (int, bool) {
	return slices.BinarySearchFunc(ps, p, kafka.Partition.Compare)
}

// Contains reports whether p is in the set.
func (ps Partitions) Contains(p kafka.Partition) bool {
	_, found := ps.Index(p)
	return found
}
