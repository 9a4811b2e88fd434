package assignor

import (
	"cmp"
	"container/heap"
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// maxPasses bounds the levelling of members whose subscriptions differ. Equal ones need one pass.
const maxPasses = 16

// Uniform gives the members equally many partitions, as far as their subscriptions allow, and moves as few as it can.
func Uniform(members []Member) [][]kafka.PartitionID {
	topics, circles := index(members)
	d := division{topics: make(map[kafka.TopicID]*topic, len(topics)), circles: circles, shares: make([][]kafka.PartitionID, len(members))}
	for _, t := range topics {
		d.topics[t.ID], t.taken = t, make([]bool, t.Partitions)
	}
	for i, m := range members {
		d.keep(i, m.Previous)
	}
	// Those with the least choice come first.
	slices.SortStableFunc(topics, func(a, b *topic) int { return cmp.Compare(a.subscribers, b.subscribers) })
	for _, t := range topics {
		for index, taken := range t.taken {
			if !taken {
				d.give(d.idlest(t), kafka.PartitionID{Topic: t.ID, Index: int32(index)})
			}
		}
	}
	for range maxPasses {
		if !d.level() {
			break
		}
	}
	for i, share := range d.shares {
		if !slices.Equal(share, members[i].Previous) {
			slices.SortFunc(share, kafka.PartitionID.Compare)
		}
	}
	return d.shares
}

// division is an assignment in the making.
type division struct {
	topics  map[kafka.TopicID]*topic
	circles []*circle             // by member
	shares  [][]kafka.PartitionID // likewise
}

// keep leaves a member those of its partitions that it may still have.
func (d *division) keep(member int, previous []kafka.PartitionID) {
	share := make([]kafka.PartitionID, 0, len(previous))
	var t *topic
	for i, p := range previous {
		if i == 0 || p.Topic != previous[i-1].Topic {
			if t = d.topics[p.Topic]; t != nil && !slices.Contains(t.circles, d.circles[member]) {
				t = nil
			}
		}
		if t != nil && p.Index >= 0 && p.Index < t.Partitions && !t.taken[p.Index] {
			t.taken[p.Index], share = true, append(share, p)
		}
	}
	d.set(member, share)
}

func (d *division) give(member int, p kafka.PartitionID) { d.set(member, append(d.shares[member], p)) }

func (d *division) set(member int, share []kafka.PartitionID) {
	d.shares[member] = share
	heap.Push(&d.circles[member].idlest, standing{len(share), member})
}

// idlest returns the subscriber of a topic that has the fewest partitions.
func (d *division) idlest(t *topic) int {
	var best standing
	for i, c := range t.circles {
		for c.idlest[0].rank != len(d.shares[c.idlest[0].member]) { // its load has changed since
			heap.Pop(&c.idlest)
		}
		if i == 0 || c.idlest[0].before(best) {
			best = c.idlest[0]
		}
	}
	return best.member
}

// level has the busiest member hand on a partition, again and again, and reports whether any moved.
func (d *division) level() (moved bool) {
	if len(d.shares) == 0 {
		return false
	}
	least := len(slices.MinFunc(d.shares, func(a, b []kafka.PartitionID) int { return len(a) - len(b) }))
	var busiest queue
	for member, share := range d.shares {
		if len(share) > least+1 {
			heap.Push(&busiest, standing{-len(share), member})
		}
	}
	for len(busiest) > 0 {
		if giver := busiest[0].member; d.handOn(giver) {
			moved, busiest[0].rank = true, -len(d.shares[giver])
			heap.Fix(&busiest, 0)
		} else {
			heap.Pop(&busiest)
		}
	}
	return moved
}

// handOn moves one of a member's partitions to a subscriber that has at least two fewer, if there is one.
func (d *division) handOn(giver int) bool {
	share := d.shares[giver]
	for i, p := range slices.Backward(share) {
		if i+1 < len(share) && p.Topic == share[i+1].Topic {
			continue
		}
		if taker := d.idlest(d.topics[p.Topic]); len(d.shares[taker]) < len(share)-1 {
			d.set(giver, slices.Delete(share, i, i+1))
			d.give(taker, p)
			return true
		}
	}
	return false
}

// standing is a member's place in a queue.
type standing struct{ rank, member int }

func (s standing) before(other standing) bool {
	return s.rank < other.rank || s.rank == other.rank && s.member < other.member
}

// queue is a heap with the lowest rank first.
type queue []standing

func (q queue) Len() int           { return len(q) }
func (q queue) Less(i, j int) bool { return q[i].before(q[j]) }
func (q queue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }

func (q *queue) Push(x any) {
	s, _ := x.(standing)
	*q = append(*q, s)
}

func (q *queue) Pop() any {
	*q = (*q)[:len(*q)-1]
	return nil // nobody wants it
}
