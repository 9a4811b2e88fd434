package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-broker/millrace/internal/assign"
)

// layout is a cluster while a plan rearranges it.
type layout struct {
	brokers    map[int32]*broker // every one that is up or has a replica
	targets    []*broker         // those that may be given replicas, in order
	partitions []*partition
	skipped    []Skipped
}

type broker struct {
	assign.Broker
	up, leaving bool
	before, now Load
	ofTopic     map[string]int // replicas now
	movable     []*partition   // the partitions that the plan may change, and of which it has a replica now
}

type partition struct {
	Partition           // as it was found
	holders   []*broker // as planned so far
}

func newLayout(c Cluster, leaving []int32) (*layout, error) {
	l := &layout{brokers: map[int32]*broker{}, skipped: []Skipped{}}
	for _, up := range c.Brokers {
		b := l.broker(up.ID)
		b.Rack, b.up = up.Rack, true
		if !slices.Contains(leaving, up.ID) {
			l.targets = append(l.targets, b)
		}
	}
	slices.SortFunc(l.targets, byID)
	for _, found := range c.Partitions {
		p := &partition{Partition: found}
		l.partitions = append(l.partitions, p)
		for _, id := range p.Removing {
			l.broker(id)
		}
		for i, id := range p.Replicas {
			b := l.broker(id)
			p.holders = append(p.holders, b)
			b.now.Replicas++
			b.ofTopic[p.Topic]++
			if i == 0 {
				b.now.Leaders++
			}
			b.before = b.now
		}
	}
	for _, id := range leaving {
		if l.brokers[id] == nil {
			return nil, fmt.Errorf("broker %d is not up, and has no replicas", id)
		}
		l.brokers[id].leaving = true
	}
	if rackless := where(l.targets, func(b *broker) bool { return b.Rack == "" }); len(rackless) > 0 && len(rackless) < len(l.targets) {
		return nil, fmt.Errorf("%w: broker %d has none", assign.ErrMixedRacks, rackless[0].ID)
	}
	return l, nil
}

func (l *layout) broker(id int32) *broker {
	if l.brokers[id] == nil {
		l.brokers[id] = &broker{Broker: assign.Broker{ID: id}, ofTopic: map[string]int{}}
	}
	return l.brokers[id]
}

func where(brokers []*broker, holds func(*broker) bool) []*broker {
	return slices.DeleteFunc(slices.Clone(brokers), func(b *broker) bool { return !holds(b) })
}

func byID(a, b *broker) int { return cmp.Compare(a.ID, b.ID) }

func byReplicas(a, b *broker) int { return cmp.Compare(a.now.Replicas, b.now.Replicas) }

// markMovable lets the plan change p, or records why it may not.
func (l *layout) markMovable(p *partition) bool {
	if reason := p.skipReason(); reason != "" {
		l.skipped = append(l.skipped, Skipped{p.Partition.Partition, reason})
		return false
	}
	for _, b := range p.holders {
		b.movable = append(b.movable, p)
	}
	return true
}

// bestTarget returns the broker that should take a replica of p, in place of replaced unless that is nil: one in a
// new rack if there is any, and then the emptiest. It returns nil if every target has a replica.
func (l *layout) bestTarget(p *partition, replaced *broker) *broker {
	free := where(l.targets, func(b *broker) bool { return !slices.Contains(p.holders, b) })
	if apart := where(free, func(b *broker) bool { return !p.sharesRack(b, replaced) }); len(apart) > 0 {
		free = apart
	}
	if len(free) == 0 {
		return nil
	}
	return slices.MinFunc(free, byReplicas)
}

// spreadOverRacks moves replicas that share a rack to racks that have none, from the fullest brokers first.
func (l *layout) spreadOverRacks(p *partition) {
	for {
		crowded := where(p.holders, func(b *broker) bool { return p.sharesRack(b, b) })
		if len(crowded) == 0 {
			return
		}
		from := slices.MaxFunc(crowded, byReplicas)
		to := l.bestTarget(p, from)
		if to == nil || p.sharesRack(to, from) {
			return
		}
		p.replace(from, to)
	}
}

func (l *layout) plan() Plan {
	plan := Plan{Moves: []Move{}, Skipped: l.skipped}
	for _, p := range l.partitions {
		if p.changed() {
			move := Move{Partition: p.Partition.Partition, From: p.Replicas}
			for _, b := range p.holders {
				move.To = append(move.To, b.ID)
			}
			plan.Moves = append(plan.Moves, move)
		}
	}
	for _, b := range slices.SortedFunc(maps.Values(l.brokers), byID) {
		plan.Brokers = append(plan.Brokers, Change{b.ID, b.before, b.now})
	}
	return plan
}

func (p *partition) skipReason() string {
	switch {
	case p.Moving:
		return "it is being moved already"
	case p.Offline || len(p.holders) == 0:
		return "it has no leader to copy from"
	}
	for _, b := range p.holders {
		if !b.up && !b.leaving {
			return fmt.Sprintf("broker %d is down", b.ID)
		}
	}
	return ""
}

// sharesRack says whether b is in the rack of one of p's replicas that stay, not counting except.
func (p *partition) sharesRack(b, except *broker) bool {
	return slices.ContainsFunc(p.holders, func(other *broker) bool { return other != except && !other.leaving && other.Rack == b.Rack })
}

func (p *partition) changed() bool {
	return !slices.EqualFunc(p.Replicas, p.holders, func(id int32, b *broker) bool { return id == b.ID })
}

func (p *partition) add(b *broker) {
	p.holders = append(p.holders, b)
	b.gain(p)
}

func (p *partition) replace(from, to *broker) {
	at := slices.Index(p.holders, from)
	p.holders[at] = to
	from.lose(p)
	to.gain(p)
	if at == 0 {
		from.now.Leaders--
		to.now.Leaders++
	}
}

func (p *partition) prefer(leader *broker) {
	p.holders[0].now.Leaders--
	leader.now.Leaders++
	at := slices.Index(p.holders, leader)
	p.holders[0], p.holders[at] = leader, p.holders[0]
}

func (b *broker) gain(p *partition) {
	b.now.Replicas++
	b.ofTopic[p.Topic]++
	b.movable = append(b.movable, p)
}

func (b *broker) lose(p *partition) {
	b.now.Replicas--
	b.ofTopic[p.Topic]--
	at := slices.Index(b.movable, p)
	b.movable = slices.Delete(b.movable, at, at+1)
}
