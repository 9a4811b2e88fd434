package assignor

import (
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// Simple is for share groups. It is [Uniform], but a member that would be idle shares a partition with others.
func Simple(members []Member) [][]kafka.PartitionID {
	shares := Uniform(members)
	extras := map[kafka.PartitionID]int{} // how many share a partition with its first member
	idle := map[*Subscription][]int{}
	var subscriptions []*Subscription
	for i, m := range members {
		if len(shares[i]) > 0 {
			continue
		}
		if idle[m.Subscription] == nil {
			subscriptions = append(subscriptions, m.Subscription)
		}
		idle[m.Subscription] = append(idle[m.Subscription], i)
	}
	for _, s := range subscriptions {
		// An idle member's topics have fewer partitions than the group has members.
		choices := s.partitions()
		if len(choices) == 0 {
			continue
		}
		fair := (len(idle[s]) + len(choices) - 1) / len(choices)
		for _, i := range idle[s] {
			if previous := members[i].Previous; len(previous) > 0 && extras[previous[0]] < fair && slices.Contains(choices, previous[0]) {
				shares[i] = previous[:1:1]
				extras[previous[0]]++
			}
		}
		for _, i := range idle[s] {
			if len(shares[i]) == 0 {
				p := slices.MinFunc(choices, func(a, b kafka.PartitionID) int { return extras[a] - extras[b] })
				shares[i] = []kafka.PartitionID{p}
				extras[p]++
			}
		}
	}
	return shares
}

func (s *Subscription) partitions() (all []kafka.PartitionID) {
	for _, t := range s.Topics {
		for index := range t.Partitions {
			all = append(all, kafka.PartitionID{Topic: t.ID, Index: index})
		}
	}
	return all
}
