package modern

import (
	"slices"
	"strings"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
)

// Details is a group as an operator sees it.
type Details struct {
	State              classic.State
	Epoch, TargetEpoch int32
	Assignor           string
	Members            []MemberDetails
}

// MemberDetails is a member as an operator sees it.
type MemberDetails struct {
	ID    string
	Epoch int32
	coordrecord.ConsumerMember
	// Assigned includes what the member has yet to give up.
	Assigned, Target []coordrecord.NamedPartitions
}

// Details returns the group's details.
func (g *Group) Details() Details {
	d := Details{State: g.State(), Epoch: g.epoch, TargetEpoch: g.targetEpoch, Assignor: g.assignorName()}
	for _, m := range g.inOrder() {
		held := ordered(slices.Concat(m.assigned, m.revoking))
		d.Members = append(d.Members, MemberDetails{m.id, m.epoch, m.profile, g.named(held), g.named(m.target)})
	}
	if len(g.members) == 0 { // so no target is outstanding
		d.TargetEpoch = g.epoch
	}
	return d
}

// DetailsBytes is about what Details takes once each member's subscription is written out.
func (g *Group) DetailsBytes() int {
	n := g.Bytes()
	for _, s := range g.interests.subscriptions {
		n += s.members * len(s.key)
	}
	return n
}

// Describe returns the group as if it were a classic one, whose protocol is the assignor.
func (g *Group) Describe() classic.Description {
	d := classic.Description{State: g.State(), ProtocolType: g.ProtocolType(), Protocol: g.assignorName()}
	for _, m := range g.inOrder() {
		d.Members = append(d.Members, classic.Member{
			Caller:   classic.Caller{MemberID: m.id, InstanceID: m.profile.InstanceID},
			ClientID: m.profile.ClientID, ClientHost: m.profile.ClientHost, Assignment: g.embedAssignment(m),
		})
	}
	return d
}

// named puts topics in order of name, and leaves out those that no longer exist.
func (g *Group) named(list []kafka.PartitionID) (topics []coordrecord.NamedPartitions) {
	for _, t := range ByTopic(list) {
		if name, exists := g.rules.Catalog.Name(t.ID); exists {
			topics = append(topics, coordrecord.NamedPartitions{ID: t.ID, Name: name, Partitions: t.Partitions})
		}
	}
	slices.SortFunc(topics, func(a, b coordrecord.NamedPartitions) int { return strings.Compare(a.Name, b.Name) })
	return topics
}

// Subscriptions returns the topics that the members consume, unless a regular expression has yet to be matched.
func (g *Group) Subscriptions() (topics map[string]bool, known bool) {
	topics = map[string]bool{}
	for _, s := range g.interests.subscriptions {
		for name := range s.all() {
			topics[name] = true
		}
	}
	return topics, g.interests.resolved()
}
