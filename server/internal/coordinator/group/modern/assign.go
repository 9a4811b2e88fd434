package modern

import (
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/assignor"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
)

// shareAssignor is the name of the only one for share groups.
const shareAssignor = "simple"

// advance brings the targets up to date with the members and the topics, at most once in interval.
func (g *Group) advance(now time.Time, interval time.Duration) {
	stale := g.interests.stale(g.rules.Catalog)
	if !stale && g.epoch == g.targetEpoch || now.Sub(g.assignedAt) < interval {
		return
	}
	if g.rules.Catalog.Version() == 0 || !g.interests.resolved() {
		return // partitions would be taken away only because they are not known yet
	}
	if stale {
		g.surveyTopics(now)
	}
	if g.epoch > g.targetEpoch || g.interests.changed { // a survey that lacks memory is not repeated at every heartbeat
		g.assignedAt = now
	}
	if g.epoch > g.targetEpoch {
		g.assign(now)
	}
}

func (g *Group) surveyTopics(now time.Time) {
	g.interests.survey(g.rules.Catalog, g.room())
	assignable := func(t assignor.Topic) int32 { return t.Partitions }
	if g.kind == Share {
		g.wantStates()
		assignable = g.states.ready
	}
	switch differs := g.interests.offer(assignable); {
	case differs && g.epoch == g.targetEpoch:
		g.raiseEpoch(now, "its topics changed")
	case differs:
		g.saveEpoch() // with the hash
	case g.kind == Consumer && g.epoch == g.targetEpoch && g.targeted() != g.interests.partitions:
		g.raiseEpoch(now, "its records were incomplete")
	}
}

func (g *Group) targeted() (partitions int) {
	for _, m := range g.members {
		partitions += len(m.target)
	}
	return partitions
}

func (g *Group) assign(now time.Time) {
	members := g.inOrder()
	asks := make([]assignor.Member, len(members))
	for i, m := range members {
		asks[i] = assignor.Member{Subscription: &m.subscription.Subscription, Previous: m.target}
	}
	divide, state := assignor.Simple, classic.Stable
	if g.kind == Consumer {
		divide, state = assignor.ForConsumers[g.assignorName()], Reconciling
	}
	for i, target := range divide(asks) {
		if m := members[i]; !slices.Equal(target, m.target) {
			m.target, m.retargeted = slices.Clone(target), true // without the room that the assignor worked in
			g.saveTarget(m)
		}
	}
	g.targetEpoch = g.epoch
	g.saveTargetEpoch(now)
	g.report(state, g.cause)
}

// assignorName returns the one that most members ask for.
func (g *Group) assignorName() string {
	if g.kind == Share {
		return shareAssignor
	}
	votes := make([]int, len(g.rules.Assignors))
	for _, m := range g.members {
		if i := slices.Index(g.rules.Assignors, textOf(m.profile.Assignor)); i >= 0 {
			votes[i]++
		}
	}
	return g.rules.Assignors[slices.Index(votes, slices.Max(votes))]
}

func (g *Group) reconciled(m *member) bool {
	return m.state == stable && m.epoch == g.targetEpoch && !m.retargeted
}

// claim is the partitions that a member says it owns.
type claim struct {
	stated     bool
	partitions []kafka.PartitionID
}

// covers reports whether the member may still own one of a list.
func (c claim) covers(list []kafka.PartitionID) bool {
	return len(list) > 0 && (!c.stated || overlap(list, c.partitions))
}

// reconcile takes a member as far toward its target as it can go, and reports whether its assignment changed.
func (g *Group) reconcile(now time.Time, m *member, owned claim) (changed bool) {
	if g.reconciled(m) || owned.covers(m.revoking) {
		return false
	}
	// After a load, a member is believed if it names a later epoch of the same assignment. A classic one's is never guessed.
	mustSave, formerState := m.epoch <= 0 || m.classic() && m.epoch != g.targetEpoch, m.state
	g.finishRevoking(m)
	if m.retargeted {
		changed = g.approachTarget(m, owned)
	}
	if m.state == unrevoked {
		g.demand(now, m)
	}
	// A newcomer in a static member's place needs an epoch, even while it gives up what it inherited.
	if m.epoch != g.targetEpoch && (m.state != unrevoked || m.epoch <= 0) {
		m.previousEpoch, m.epoch = m.epoch, g.targetEpoch
	}
	if changed || mustSave || m.state != formerState {
		g.saveCurrent(m)
	}
	return changed
}

func (g *Group) finishRevoking(m *member) {
	if m.state != stable {
		m.retargeted = true // it has yet to take its new partitions
	}
	g.release(m.revoking)
	m.revoking, m.due, m.state = nil, time.Time{}, stable
}

func (g *Group) approachTarget(m *member, owned claim) (changed bool) {
	m.retargeted = false
	surplus := without(m.assigned, m.target)
	kept := without(m.assigned, surplus)
	if g.kind == Consumer && owned.covers(surplus) {
		m.assigned, m.revoking, m.state = kept, surplus, unrevoked
		return true
	}
	g.release(surplus)
	lacking := without(m.target, kept)
	wanted := len(lacking)
	granted := slices.DeleteFunc(lacking, func(p kafka.PartitionID) bool { return !g.holders.free(p) })
	if len(granted) < wanted {
		m.state = unreleased
	}
	g.holders.take(granted, g.targetEpoch)
	m.assigned = ordered(append(kept, granted...))
	return len(surplus) > 0 || len(granted) > 0
}
