package history

import (
	"cmp"
	"slices"
	"time"
)

// Member is one process in the consumer group.
type Member struct {
	Name string
	// Session is how long a coordinator must keep the member after a heartbeat.
	Session time.Duration
	// Steps are in the order in which they ended.
	Steps []Step
}

// Step is a call that a member made, or a change in what it believes that it owns.
type Step struct {
	Action Action
	// At is when a request was sent, or when the belief changed.
	At time.Duration
	// Broker answered the request.
	Broker string
	// Partitions are all that the member has after Assigned, and those that it gave up in Revoked.
	Partitions []Partition
}

// Action is what happened in a [Step].
type Action int8

// Joining counts when it is sent. A heartbeat and a commit count only if they succeed.
const (
	Joining Action = iota
	Heartbeat
	OffsetCommit
	Assigned
	Revoked
)

// tenure is the time from one join of a member to its next.
//
// A member that has been dropped goes on believing in its partitions, and a deposed coordinator goes on answering
// its heartbeats. Only a commit, which is replicated, shows that the group still had the member. It also shows that
// the broker was the coordinator, so that the session which that broker last renewed holds, there and at any successor.
type tenure struct {
	began      time.Duration
	heartbeats map[string]time.Duration // the last that each broker answered
	// certain is the time before which the member cannot have been dropped.
	certain time.Duration
}

// holding is a time for which a member believed that it owned a partition.
type holding struct {
	member      string
	partition   Partition
	from, until time.Duration
	tenure      *tenure
}

// holdings returns the times for which the member had partitions, and was certainly in the group.
func (m *Member) holdings() (all []*holding) {
	current, open := &tenure{heartbeats: map[string]time.Duration{}}, map[Partition]*holding{}
	end := func(p Partition, at time.Duration) {
		if h := open[p]; h != nil {
			h.until = at
			delete(open, p)
		}
	}
	for _, s := range m.Steps {
		switch {
		case s.Action == Joining:
			for p := range open { // a classic member keeps them, but may be joining as a stranger
				end(p, s.At)
			}
			current = &tenure{began: s.At, heartbeats: map[string]time.Duration{}}
		case s.Action == Assigned:
			for _, p := range s.Partitions {
				if open[p] == nil {
					open[p] = &holding{m.Name, p, s.At, never, current}
					all = append(all, open[p])
				}
			}
		case s.Action == Revoked:
			for _, p := range s.Partitions {
				end(p, s.At)
			}
		case s.At < current.began: // the answer could be about either tenure
		case s.Action == Heartbeat:
			current.heartbeats[s.Broker] = s.At
		case s.Action == OffsetCommit:
			current.certain = max(current.certain, s.At)
			if heard, ok := current.heartbeats[s.Broker]; ok {
				current.certain = max(current.certain, min(heard, s.At)+m.Session)
			}
		}
	}
	for _, h := range all {
		h.until = min(h.until, h.tenure.certain)
	}
	return slices.DeleteFunc(all, func(h *holding) bool { return h.until <= h.from })
}

// checkOwners requires that no two members of the group have a partition at once.
func (c *checker) checkOwners() {
	var all []*holding
	for _, m := range c.Members {
		all = append(all, m.holdings()...)
	}
	slices.SortStableFunc(all, func(a, b *holding) int { return cmp.Compare(a.from, b.from) })
	longest := map[Partition]*holding{}
	for _, h := range all {
		earlier := longest[h.partition]
		if earlier != nil && h.from < earlier.until {
			c.report(TwoOwners, "%s got %s at %v, which %s had from %v to %v", h.member, h.partition, h.from, earlier.member, earlier.from, earlier.until)
		}
		if earlier == nil || h.until > earlier.until {
			longest[h.partition] = h
		}
	}
}
