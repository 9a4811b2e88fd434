package history

import (
	"slices"
	"time"
)

// ShareGroup is what the consumers of a share group sent and got. The group reads committed records, from the earliest.
type ShareGroup struct {
	Partitions []Partition
	// Limit is how often a record is delivered at most.
	Limit int
	// Calls are in the order sent.
	Calls []*ShareCall
	// Starts are in the order of their answers.
	Starts []Start
}

// ShareCall is a ShareFetch or a ShareAcknowledge.
type ShareCall struct {
	Consumer, Broker string
	Fetch, Answered  bool
	// Ended is when the answer came, or the connection was closed.
	Sent, Ended time.Duration
	Verdicts    []Verdict
	Deliveries  []Delivery
}

// Place is an offset in a partition.
type Place struct {
	Partition Partition
	Offset    int64
}

// Verdict is an acknowledgement that accepts or rejects a record.
type Verdict struct {
	Place
	Effect Effect
}

// Effect is what a consumer knows of its [Verdict].
type Effect int8

// A verdict is InDoubt unless the answer is a success, or an error which says that nothing was done.
const (
	InDoubt Effect = iota
	Confirmed
	Refused
)

// Delivery is a record that was locked for a consumer, for the nth time by the broker's count.
type Delivery struct {
	Place
	Count int
}

// Start says that the group had finished every record below a place, by some time.
type Start struct {
	Place
	By time.Duration
}

// finishedBy returns when the group's start was first seen to have passed a record.
func (g *ShareGroup) finishedBy() func(Place) time.Duration {
	rising := map[Partition][]Start{}
	for _, s := range g.Starts {
		if earlier := rising[s.Partition]; len(earlier) == 0 || earlier[len(earlier)-1].Offset < s.Offset {
			rising[s.Partition] = append(earlier, s)
		}
	}
	return func(p Place) time.Duration {
		starts := rising[p.Partition]
		i, _ := slices.BinarySearchFunc(starts, p.Offset+1, func(s Start, offset int64) int { return int(s.Offset - offset) })
		if i == len(starts) {
			return never
		}
		return starts[i].By
	}
}

// checkReturns requires that a finished record is given to no fetch that begins later.
// One that began earlier may have got it before, however late its answer comes.
func (c *checker) checkReturns() {
	finishedBy, confirmed := c.Shares.finishedBy(), map[Place][]*ShareCall{}
	for _, call := range c.Shares.Calls {
		for _, v := range call.Verdicts {
			if v.Effect == Confirmed {
				confirmed[v.Place] = append(confirmed[v.Place], call)
			}
		}
		for _, d := range call.Deliveries {
			precedes := func(verdict *ShareCall) bool { return verdict == call || verdict.Ended < call.Sent }
			switch {
			case slices.ContainsFunc(confirmed[d.Place], precedes):
				c.report(Returned, "%s got %d of %s at %v, after it was accepted or rejected", call.Consumer, d.Offset, d.Partition, call.Ended)
			case finishedBy(d.Place) < call.Sent:
				c.report(Returned, "%s got %d of %s at %v, from below the group's start", call.Consumer, d.Offset, d.Partition, call.Ended)
			case d.Count > c.Shares.Limit:
				c.report(Returned, "%s got %d of %s in delivery %d", call.Consumer, d.Offset, d.Partition, d.Count)
			}
		}
	}
}

// period is the time in which something may have happened.
type period struct{ from, until time.Duration }

// lostFetches returns when each fetch without an answer may have locked records:
// until its broker has answered a later call of the consumer, whose session has then moved on.
func (g *ShareGroup) lostFetches() (lost []period) {
	for i, call := range g.Calls {
		if !call.Fetch || call.Answered {
			continue
		}
		doubt := period{call.Sent, never}
		for _, later := range g.Calls[i+1:] {
			if later.Answered && later.Consumer == call.Consumer && later.Broker == call.Broker && later.Sent > call.Ended {
				doubt.until = later.Ended
				break
			}
		}
		lost = append(lost, doubt)
	}
	return lost
}

func overlapping(periods []period, with period) (count int) {
	for _, p := range periods {
		if p.from <= with.until && with.from <= p.until {
			count++
		}
	}
	return count
}

// checkDeliveries requires that the group finishes a record only by a verdict, or at the limit.
func (c *checker) checkDeliveries() {
	type attempt struct {
		count int
		since time.Duration
	}
	finishedBy, lost := c.Shares.finishedBy(), c.Shares.lostFetches()
	judged, attempts := map[Place]bool{}, map[Place][]attempt{}
	for _, call := range c.Shares.Calls {
		for _, v := range call.Verdicts {
			judged[v.Place] = judged[v.Place] || v.Effect != Refused && call.Sent <= finishedBy(v.Place)
		}
		for _, d := range call.Deliveries {
			attempts[d.Place] = append(attempts[d.Place], attempt{d.Count, call.Sent})
		}
	}
	for _, p := range c.Shares.Partitions {
		for _, r := range c.Logs[p].Records {
			place := Place{p, r.Offset}
			// A new leader may count from less, so it is not only the last attempt that could have led to the limit.
			mayReachLimit := func(a attempt) bool {
				return a.count+overlapping(lost, period{a.since, finishedBy(place)}) >= c.Shares.Limit
			}
			if !judged[place] && !slices.ContainsFunc(attempts[place], mayReachLimit) && !mayReachLimit(attempt{0, c.writes[r.Value].Sent}) {
				c.report(Abandoned, "%d of %s, after %d deliveries", r.Offset, p, len(attempts[place]))
			}
		}
	}
}
