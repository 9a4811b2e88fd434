package modern

import (
	"maps"
	"slices"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
)

// The lists of partitions in this package are in order, without repeats.

func contains(list []kafka.PartitionID, p kafka.PartitionID) bool {
	_, found := slices.BinarySearchFunc(list, p, kafka.PartitionID.Compare)
	return found
}

func overlap(list, other []kafka.PartitionID) bool {
	return slices.ContainsFunc(list, func(p kafka.PartitionID) bool { return contains(other, p) })
}

func without(list, other []kafka.PartitionID) (rest []kafka.PartitionID) {
	for _, p := range list {
		if !contains(other, p) {
			rest = append(rest, p)
		}
	}
	return rest
}

// ordered sorts a list in place, and drops its repeats.
func ordered(list []kafka.PartitionID) []kafka.PartitionID {
	slices.SortFunc(list, kafka.PartitionID.Compare)
	return slices.Compact(list)
}

// ByTopic groups partitions that are in order.
func ByTopic(list []kafka.PartitionID) []coordrecord.TopicPartitions {
	var topics []coordrecord.TopicPartitions
	indexes, from := make([]int32, len(list)), 0
	for i, p := range list {
		indexes[i] = p.Index
		if i+1 == len(list) || list[i+1].Topic != p.Topic {
			topics = append(topics, coordrecord.TopicPartitions{ID: p.Topic, Partitions: indexes[from : i+1 : i+1]})
			from = i + 1
		}
	}
	return topics
}

func flatten(topics []coordrecord.TopicPartitions) (list []kafka.PartitionID) {
	for _, t := range topics {
		for _, index := range t.Partitions {
			list = append(list, kafka.PartitionID{Topic: t.ID, Index: index})
		}
	}
	return ordered(list)
}

// holders has the partitions that members of a consumer group have, or have yet to give up. A share group's is nil.
type holders map[kafka.PartitionID]holding

type holding struct {
	// members is 1, unless a classic group has handed over members that disagree.
	members int32
	since   int32 // the epoch in which it was assigned
}

func (h holders) free(p kafka.PartitionID) bool { return h[p].members == 0 }

func (h holders) take(list []kafka.PartitionID, epoch int32) {
	if h == nil {
		return
	}
	for _, p := range list {
		h[p] = holding{h[p].members + 1, epoch}
	}
}

// release also makes the map anew once it is mostly empty, as a map never shrinks.
func (g *Group) release(list []kafka.PartitionID) {
	h := g.holders
	g.mostHeld = max(g.mostHeld, len(h))
	for _, p := range list {
		if held := h[p]; held.members > 1 {
			h[p] = holding{held.members - 1, held.since}
		} else {
			delete(h, p)
		}
	}
	if len(h) < g.mostHeld/4 {
		g.holders, g.mostHeld = maps.Collect(maps.All(h)), len(h)
	}
}

// backdate lets a member's commits for partitions pass in any of its epochs.
func (h holders) backdate(list []kafka.PartitionID) {
	for _, p := range list {
		h[p] = holding{members: h[p].members}
	}
}

// dated is ByTopic with the epochs of assignment.
func (h holders) dated(list []kafka.PartitionID) []coordrecord.TopicPartitions {
	topics := ByTopic(list)
	for i := range topics {
		t := &topics[i]
		t.Epochs = make([]int32, len(t.Partitions))
		for j, index := range t.Partitions {
			t.Epochs[j] = h[kafka.PartitionID{Topic: t.ID, Index: index}].since
		}
	}
	return topics
}

// restore takes the partitions of a record, and returns them. One without a date counts from epoch.
func (h holders) restore(topics []coordrecord.TopicPartitions, epoch int32) []kafka.PartitionID {
	list := flatten(topics)
	h.take(list, max(epoch, 0))
	for _, t := range topics {
		for i, index := range t.Partitions[:min(len(t.Partitions), len(t.Epochs))] {
			p := kafka.PartitionID{Topic: t.ID, Index: index}
			if held, found := h[p]; found {
				h[p] = holding{held.members, t.Epochs[i]}
			}
		}
	}
	return list
}
