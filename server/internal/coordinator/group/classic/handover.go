package classic

import "github.com/twmb/franz-go/pkg/kerr"

// Membership is all that a group of another protocol must know to take a member over.
type Membership struct {
	Caller
	Profile
	Assignment []byte
}

// Generation returns the number of the latest generation.
func (g *Group) Generation() int32 { return g.generation }

// Memberships returns the members in order of seniority.
func (g *Group) Memberships() []Membership {
	memberships := make([]Membership, len(g.members))
	for i, m := range g.bySeniority() {
		memberships[i] = Membership{Caller{m.id, m.instanceID}, m.Profile, m.assignment}
	}
	return memberships
}

// Disband tells those who wait to join again. The group is of no use afterwards.
func (g *Group) Disband() {
	for _, m := range g.members {
		g.answerJoin(m, JoinFailure(m.id, kerr.RebalanceInProgress))
		m.answerSync(Synced{Err: kerr.RebalanceInProgress})
	}
}
