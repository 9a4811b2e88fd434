// Package assignor divides partitions among the members of a group. Its functions
// are pure, and change nothing that they are given.
package assignor

import (
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// Topic is a topic whose partitions 0 to Partitions-1 are to be assigned.
type Topic struct {
	ID         kafka.TopicID
	Partitions int32
}

// Subscription is distinct topics. Members that want the same should share one, which is then read once.
type Subscription struct{ Topics []Topic }

// Member is a member with the partitions that it was given last time, in order. They need not be valid any more.
type Member struct {
	Subscription *Subscription
	Previous     []kafka.PartitionID
}

// Func returns each member's partitions, in order. The order of the members breaks ties.
type Func func([]Member) [][]kafka.PartitionID

// ForConsumers has the assignors that give each partition to exactly one member, by Kafka's names.
var ForConsumers = map[string]Func{"uniform": Uniform, "range": Range}

// circle is the members that share a subscription.
type circle struct {
	members []int
	idlest  queue
}

// topic is a topic with the members that want it.
type topic struct {
	Topic
	circles     []*circle
	subscribers int
	taken       []bool // by partition
}

// index returns the subscribed topics in order of id, and each member's circle.
func index(members []Member) (topics []*topic, circles []*circle) {
	bySubscription, byID := map[*Subscription]*circle{}, map[kafka.TopicID]*topic{}
	circles = make([]*circle, len(members))
	for i, m := range members {
		c := bySubscription[m.Subscription]
		if c == nil {
			c = &circle{}
			bySubscription[m.Subscription] = c
			for _, wanted := range m.Subscription.Topics {
				t := byID[wanted.ID]
				if t == nil {
					t = &topic{Topic: wanted}
					byID[wanted.ID], topics = t, append(topics, t)
				}
				t.circles = append(t.circles, c)
			}
		}
		c.members, circles[i] = append(c.members, i), c
	}
	for _, t := range topics {
		for _, c := range t.circles {
			t.subscribers += len(c.members)
		}
	}
	slices.SortFunc(topics, func(a, b *topic) int { return slices.Compare(a.ID[:], b.ID[:]) })
	return topics, circles
}

// Range gives each subscriber of a topic a run of its partitions, so that topics of
// one size and with the same subscribers have equal numbers go to the same member.
func Range(members []Member) [][]kafka.PartitionID {
	shares := make([][]kafka.PartitionID, len(members))
	topics, _ := index(members)
	for _, t := range topics {
		var subscribers []int
		for _, c := range t.circles { // no more can get a partition than there are partitions
			subscribers = append(subscribers, c.members[:min(len(c.members), int(t.Partitions))]...)
		}
		slices.Sort(subscribers)
		each, extra, next := int(t.Partitions)/t.subscribers, int(t.Partitions)%t.subscribers, int32(0)
		for rank, m := range subscribers {
			count := each
			if rank < extra {
				count++
			}
			for range count {
				shares[m] = append(shares[m], kafka.PartitionID{Topic: t.ID, Index: next})
				next++
			}
		}
	}
	return shares
}
