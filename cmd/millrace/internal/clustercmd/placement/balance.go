package placement

import (
	"cmp"
	"slices"
)

// A shifter passes one unit of some load from a broker to another.
type shifter interface {
	load(*broker) int
	// pick returns the partition by which that is best done, or nil if none allows it.
	pick(from, to *broker) *partition
	shift(p *partition, from, to *broker)
}

// balance shifts load until no broker can pass any, directly or through others, to one that has two units less.
func balance(brokers []*broker, s shifter) {
	open := slices.Clone(brokers)
	for len(open) > 1 {
		slices.SortFunc(open, func(a, b *broker) int { return cmp.Or(cmp.Compare(s.load(a), s.load(b)), byID(a, b)) })
		path, reached := findPath(open, s)
		if path == nil {
			// Nothing leads out of these brokers, and none of them is worth shifting to.
			open = where(open, func(b *broker) bool { return !slices.Contains(reached, b) })
		}
		for i := 1; i < len(path); i++ {
			// On a shortest path, no step takes away the partition that a later one needs.
			s.shift(s.pick(path[i-1], path[i]), path[i-1], path[i])
		}
	}
}

// findPath returns a shortest chain from the last of brokers, which are in order of load, to one with at least two
// units less. If there is none, it returns the brokers that it could reach.
func findPath(brokers []*broker, s shifter) (path, reached []*broker) {
	fullest := brokers[len(brokers)-1]
	paths := map[*broker][]*broker{fullest: {fullest}}
	reached = []*broker{fullest}
	for i := 0; i < len(reached); i++ {
		from := reached[i]
		for _, to := range brokers {
			if paths[to] != nil || s.pick(from, to) == nil {
				continue
			}
			paths[to] = append(slices.Clone(paths[from]), to)
			if s.load(to)+2 <= s.load(fullest) {
				return paths[to], nil
			}
			reached = append(reached, to)
		}
	}
	return nil, reached
}

// replicaShifter moves replicas, and never to fewer racks.
type replicaShifter struct {
	mayCopyMore bool // if not, it only redirects the copies that are planned
}

func (replicaShifter) load(b *broker) int { return b.now.Replicas }

func (replicaShifter) shift(p *partition, from, to *broker) { p.replace(from, to) }

// pick prefers what adds no copy to the plan, and then the topic that is most lopsided between the two brokers.
func (s replicaShifter) pick(from, to *broker) (best *partition) {
	var bestCopies, bestExcess int
	for _, p := range from.movable {
		copies := p.copiesTo(to) - p.copiesTo(from)
		noBetter := best != nil && p.Topic == best.Topic && copies >= bestCopies
		if noBetter || copies > 0 && !s.mayCopyMore || slices.Contains(p.holders, to) ||
			p.sharesRack(to, from) && !p.sharesRack(from, from) {
			continue
		}
		excess := from.ofTopic[p.Topic] - to.ofTopic[p.Topic]
		if best == nil || copies < bestCopies || copies == bestCopies && excess > bestExcess {
			best, bestCopies, bestExcess = p, copies, excess
		}
	}
	return best
}

// copiesTo is 1 if a replica on b has to be copied, and 0 if it is there already.
func (p *partition) copiesTo(b *broker) int {
	if slices.Contains(p.Replicas, b.ID) {
		return 0
	}
	return 1
}

// leaderShifter changes the order of replicas, which copies nothing.
type leaderShifter struct{}

func (leaderShifter) load(b *broker) int { return b.now.Leaders }

func (leaderShifter) shift(p *partition, _, to *broker) { p.prefer(to) }

// pick prefers a partition that the plan changes anyway.
func (leaderShifter) pick(from, to *broker) (best *partition) {
	for _, p := range from.movable {
		if p.holders[0] != from || !slices.Contains(p.holders, to) {
			continue
		}
		if p.changed() {
			return p
		}
		best = cmp.Or(best, p)
	}
	return best
}
