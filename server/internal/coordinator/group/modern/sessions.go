package modern

import (
	"cmp"
	"slices"
	"time"
)

func millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }

// touch restarts a member's session. A classic member has chosen its own length.
func (g *Group) touch(now time.Time, m *member, session time.Duration) {
	if m.classic() {
		session = millis(m.profile.Classic.SessionTimeoutMs)
	}
	m.expires = now.Add(session)
	g.wakeBy(m.expires)
}

// demand gives a member its rebalance time-out for its next step, unless that is running already.
func (g *Group) demand(now time.Time, m *member) {
	if m.due.IsZero() {
		m.due = now.Add(millis(m.profile.RebalanceTimeoutMs))
		g.wakeBy(m.due)
	}
}

func (g *Group) wakeBy(deadline time.Time) {
	if !deadline.IsZero() && (g.wake.IsZero() || deadline.Before(g.wake)) {
		g.wake = deadline
	}
}

// NextDeadline returns when Expire may have something to do, or the zero time.
func (g *Group) NextDeadline() time.Time { return g.wake }

// Expire removes the members that are overdue.
func (g *Group) Expire(now time.Time) {
	if g.wake.IsZero() || g.wake.After(now) {
		return
	}
	g.wake = time.Time{}
	var overdue []*member
	for _, m := range g.members {
		if !m.expires.After(now) || !m.due.IsZero() && !m.due.After(now) {
			overdue = append(overdue, m)
			continue
		}
		g.wakeBy(m.expires)
		g.wakeBy(m.due)
	}
	if soonest := now.Add(sweepInterval); !g.wake.IsZero() && g.wake.Before(soonest) {
		g.wake = soonest
	}
	slices.SortFunc(overdue, func(a, b *member) int { return cmp.Compare(a.id, b.id) })
	for _, m := range overdue {
		what := "timed out"
		if m.expires.After(now) {
			what = "did not rebalance in time"
		}
		g.dismiss(now, m, what)
		if len(g.members) > 0 {
			g.report(Assigning, m.String()+" "+what)
		}
	}
}
