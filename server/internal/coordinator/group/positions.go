package group

import (
	"cmp"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/modern"
)

// Position is a group and its offset in each partition that it reads, in order. Where it has never committed,
// the offset is negative. So are all of a share group, whose progress the share coordinators know.
type Position struct {
	Listing
	Members int
	Offsets []Offset
}

// Positions returns the loaded groups in order of id, those with members first. It
// stops once the groups and their offsets number limit, and says how many groups are left.
func (c *Coordinator) Positions(limit int) (positions []Position, left int) {
	listings, _ := c.List() // what is still loading comes next time
	idle := func(l Listing) int {
		if l.State == classic.Empty {
			return 1
		}
		return 0
	}
	slices.SortFunc(listings, func(a, b Listing) int { return cmp.Or(idle(a)-idle(b), cmp.Compare(a.ID, b.ID)) })
	for i, listing := range listings {
		if limit <= 0 {
			return positions, len(listings) - i
		}
		if position, err := c.Position(listing.ID); err == nil { // otherwise it has just moved to another broker
			positions = append(positions, position)
			limit -= 1 + len(position.Offsets)
		}
	}
	return positions, 0
}

// Position returns one group's.
func (c *Coordinator) Position(id string) (position Position, err error) {
	var topics map[string]bool
	err = c.update(id, func(g *group, _ time.Time) error {
		position = Position{Listing: g.listing(), Members: g.members.Size()}
		topics = g.wholeTopics()
		if g.kind() == Share {
			position.Offsets = c.startedPartitions(g.modern())
		}
		return nil
	})
	if err != nil || position.Type == Share {
		return position, err
	}
	committed, err := c.Fetch(id, nil, false)
	if err != nil {
		return position, err
	}
	committed = slices.DeleteFunc(committed, func(o Offset) bool { return o.Offset.Offset < 0 })
	position.Offsets = c.withUncommitted(committed, topics)
	return position, nil
}

func (c *Coordinator) startedPartitions(members *modern.Group) (offsets []Offset) {
	for _, t := range members.Started() {
		if c.opts.Metadata.TopicByID(t.ID) == nil {
			continue
		}
		for _, index := range t.Partitions {
			o := NoOffset(kafka.Partition{Topic: t.Name, Index: index}, nil)
			o.TopicID = t.ID
			offsets = append(offsets, o)
		}
	}
	return offsets
}

// PositionIn returns a group's offset in one partition, negative if it has none, and whether it reads that partition.
func (c *Coordinator) PositionIn(id string, p kafka.Partition) (offset int64, reads bool, err error) {
	found, err := c.Fetch(id, []kafka.Partition{p}, false)
	if err != nil {
		return 0, false, err
	}
	offset = found[0].Offset.Offset
	if offset >= 0 {
		return offset, true, nil
	}
	err = c.update(id, func(g *group, _ time.Time) error {
		reads = g.wholeTopics()[p.Topic]
		return nil
	})
	return offset, reads, err
}

// wholeTopics returns the topics of which the group is to read every partition: those that its members subscribe to
// or, when they have left, those that it has offsets in. Clients that assign themselves partitions may want only some.
func (g *group) wholeTopics() map[string]bool {
	if g.members.ProtocolType() != classic.ConsumerProtocol {
		return nil
	}
	if subscribed, known := g.members.Subscriptions(); known && g.members.Size() > 0 {
		return subscribed
	}
	topics := map[string]bool{}
	for _, p := range g.offsets.Partitions() {
		topics[p.Topic] = true
	}
	return topics
}

// withUncommitted adds a [NoOffset] for each partition of topics that committed, which is in order, lacks.
func (c *Coordinator) withUncommitted(committed []Offset, topics map[string]bool) []Offset {
	byPartition := func(a, b Offset) int { return a.Partition.Compare(b.Partition) }
	all := slices.Clip(committed)
	for name := range topics {
		topic := c.opts.Metadata.Topic(name)
		if topic == nil {
			continue
		}
		for _, p := range topic.Partitions {
			none := NoOffset(kafka.Partition{Topic: name, Index: p.Index}, nil)
			if _, found := slices.BinarySearchFunc(committed, none, byPartition); !found {
				all = append(all, none)
			}
		}
	}
	slices.SortFunc(all, byPartition)
	return all
}
