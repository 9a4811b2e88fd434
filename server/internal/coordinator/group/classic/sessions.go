package classic

import (
	"container/heap"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// sessions is a heap of the members that can time out, the soonest first.
type sessions []*member

func (s sessions) Len() int { return len(s) }

func (s sessions) Less(i, j int) bool { return s[i].expires.Before(s[j].expires) }

func (s sessions) Swap(i, j int) {
	s[i], s[j] = s[j], s[i]
	s[i].slot, s[j].slot = i, j
}

func (s *sessions) Push(x any) {
	m, _ := x.(*member)
	m.slot = len(*s)
	*s = append(*s, m)
}

func (s *sessions) Pop() any {
	last := len(*s) - 1
	m := (*s)[last]
	(*s)[last], *s = nil, (*s)[:last]
	return m
}

func (s *sessions) schedule(m *member, at time.Time) {
	queued := !m.expires.IsZero()
	m.expires = at
	if queued {
		heap.Fix(s, m.slot)
	} else {
		heap.Push(s, m)
	}
}

func (s *sessions) cancel(m *member) {
	if !m.expires.IsZero() {
		heap.Remove(s, m.slot)
		m.expires = time.Time{}
	}
}

// touch restarts a member's session. A parked member cannot heartbeat, so the
// deadline of the phase stands in for its own.
func (g *Group) touch(now time.Time, m *member) {
	switch {
	case m.newcomer: // keeps the deadline that it was admitted with
	case m.parkedJoin != nil || m.parkedSync != nil:
		g.sessions.cancel(m)
	default:
		g.sessions.schedule(m, now.Add(m.Session))
	}
}

// NextDeadline returns when Expire will have something to do, or the zero time.
func (g *Group) NextDeadline() time.Time {
	if len(g.sessions) > 0 && (g.deadline.IsZero() || g.sessions[0].expires.Before(g.deadline)) {
		return g.sessions[0].expires
	}
	return g.deadline
}

// Expire acts on every deadline that has come.
func (g *Group) Expire(now time.Time) {
	for next := g.NextDeadline(); !next.IsZero() && !next.After(now); next = g.NextDeadline() {
		switch {
		case !next.Equal(g.deadline):
			g.dismiss(now, g.sessions[0], "timed out")
		case g.state == Preparing:
			g.endJoins(now)
		default:
			g.endSyncs(now)
		}
	}
}

// Heartbeat keeps a member's session alive, and tells it whether to join again.
func (g *Group) Heartbeat(now time.Time, caller Caller, generation int32) error {
	m, err := g.current(caller, generation)
	if err != nil {
		return err
	}
	g.touch(now, m)
	if g.state == Preparing {
		return kerr.RebalanceInProgress
	}
	return nil
}

// AllowCommit says whether a caller may commit offsets. A member's plain commit counts as a heartbeat.
func (g *Group) AllowCommit(now time.Time, caller Caller, generation int32, transactional bool) error {
	// Tools commit for a group that nobody uses. Producers from before KIP-447 do not know the member.
	if generation < 0 && (g.state == Empty || transactional && caller == Caller{}) {
		return nil
	}
	m, err := g.current(caller, generation)
	switch {
	case err != nil || transactional:
		return err
	case g.state == Completing:
		return kerr.RebalanceInProgress // it knows the new generation, but not yet what it owns in it
	default:
		g.touch(now, m)
		return nil
	}
}

// Leave removes a member. An operator may name a static one by its instance id alone.
func (g *Group) Leave(now time.Time, caller Caller, reason string) error {
	m := g.invited[caller.MemberID]
	if caller.MemberID == "" && caller.InstanceID != nil {
		m = g.instances[*caller.InstanceID]
	}
	if m == nil {
		var err error
		if m, err = g.find(caller); err != nil {
			return err
		}
	}
	g.dismiss(now, m, withReason("left", reason))
	return nil
}

// dismiss removes a member or an invitation, and has the rest carry on without it.
func (g *Group) dismiss(now time.Time, m *member, what string) {
	wasMember := g.members[m.id] == m
	g.remove(m)
	if wasMember {
		g.rebalance(now, m.id+" "+what)
	}
	g.endJoinsIfAllIn(now)
}

func withReason(what, reason string) string {
	if reason == "" {
		return what
	}
	return what + ": " + clip(reason)
}

// Disinvite withdraws the ids that an empty group has handed out, which leaves it vacant.
func (g *Group) Disinvite() {
	for _, m := range g.invited {
		g.remove(m)
	}
}
