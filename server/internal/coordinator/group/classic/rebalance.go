package classic

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// shortestPhase keeps members that ask for no time at all from spinning the group through its phases.
const shortestPhase = 100 * time.Millisecond

// rebalance makes every member join again, unless that is already awaited.
func (g *Group) rebalance(now time.Time, cause string) {
	if g.state == Preparing {
		return
	}
	g.assigning = false
	for _, m := range g.bySeniority() {
		g.markSynced(m)
		if m.parkedSync != nil {
			m.answerSync(Synced{Err: kerr.RebalanceInProgress})
			g.touch(now, m)
		}
	}
	g.deadline = now.Add(g.phaseTimeout())
	if g.state == Empty {
		g.gatherUntil = g.deadline
	}
	g.enter(now, Preparing, cause)
}

// phaseTimeout is how long the slowest member may take to join, and then to sync.
func (g *Group) phaseTimeout() time.Duration {
	longest := shortestPhase
	for _, m := range g.members {
		longest = max(longest, m.Rebalance)
	}
	return longest
}

// prolongGathering lets members that start together share one rebalance (KIP-134).
func (g *Group) prolongGathering(now time.Time) {
	if !g.gatherUntil.IsZero() {
		g.deadline = now.Add(min(g.rules.InitialDelay, g.gatherUntil.Sub(now)))
	}
}

func (g *Group) endJoinsIfAllIn(now time.Time) {
	if g.state != Preparing {
		return
	}
	gathering := !g.gatherUntil.IsZero() && len(g.members) > 0
	if gathering && !g.deadline.After(now) || !gathering && g.joined == len(g.members) && len(g.invited) == 0 {
		g.endJoins(now)
	}
}

// endJoins starts the next generation with those who have joined. A static
// member keeps its place without joining, for as long as its session lasts.
func (g *Group) endJoins(now time.Time) {
	g.gatherUntil = time.Time{}
	before := len(g.members)
	for _, m := range g.bySeniority() {
		if m.parkedJoin == nil && m.instanceID == nil {
			g.remove(m)
		}
	}
	var cause string
	if dropped := before - len(g.members); dropped > 0 {
		cause = fmt.Sprintf("dropped %d that did not join in time", dropped)
	}
	switch {
	case len(g.members) == 0:
		g.generation++
		g.protocol, g.deadline = "", time.Time{}
		g.enter(now, Empty, cause)
		// If this is lost, the next coordinator finds members that no longer heartbeat, and ends up here too.
		g.save(g.record(nil), func(time.Time, error) {})
	case g.joined == 0:
		g.deadline = now.Add(g.phaseTimeout()) // nobody could lead
	default:
		g.beginGeneration(now, cause)
	}
}

func (g *Group) beginGeneration(now time.Time, cause string) {
	members := g.bySeniority()
	if g.leader == nil || g.leader.parkedJoin == nil {
		g.leader = members[slices.IndexFunc(members, func(m *member) bool { return m.parkedJoin != nil })]
	}
	g.generation++
	g.protocol = g.elect(members)
	g.unsynced, g.deadline = len(members), now.Add(g.phaseTimeout())
	g.enter(now, Completing, cause)
	for _, m := range members {
		m.newcomer, m.unsynced = false, true
		if m.parkedJoin != nil {
			g.answerJoin(m, g.welcome(m))
			g.touch(now, m)
		}
	}
}

// elect gives each member a vote for its favourite among the protocols that all
// offer. A tie goes by the preference of the most senior member.
func (g *Group) elect(members []*member) string {
	votes := map[string]int{}
	for _, m := range members {
		votes[m.Protocols[slices.IndexFunc(m.Protocols, g.offeredByAll)].Name]++
	}
	return slices.MaxFunc(members[0].Protocols, func(a, b Protocol) int { return votes[a.Name] - votes[b.Name] }).Name
}
