package modern

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// Departed is the id of the member that a downgrade adds, for the driver to remove. It stands for the last one
// of the consumer protocol, so that a coordinator which loads the record before the rebalance ends begins another.
const Departed = "departed-consumer"

// Upgrade returns a consumer group with the members of a classic one, which it leaves as it is.
func Upgrade(rules *Rules, now time.Time, id string, from *classic.Group) (*Group, error) {
	g := New(rules, now, id, Consumer)
	if from.Size() == 0 {
		return g, nil
	}
	refuse := func(why string) error {
		return errcode.New(kerr.GroupIDNotFound, "the group uses the classic protocol, and cannot be upgraded: %s", why)
	}
	switch {
	case !rules.Upgrade:
		return nil, refuse("group.consumer.migration.policy forbids that")
	case from.ProtocolType() != classic.ConsumerProtocol:
		return nil, refuse("its members are not consumers")
	}
	g.epoch = max(from.Generation(), firstEpoch)
	g.targetEpoch = g.epoch
	for _, held := range from.Memberships() {
		if why := g.adopt(now, held, from.Generation()); why != "" {
			return nil, refuse(why)
		}
	}
	g.saveTargetEpoch(now)
	g.saveEpoch() // last, as a load goes by the classic record until it finds this one
	return g, nil
}

// adopt makes a member of a classic one, or says why it cannot.
func (g *Group) adopt(now time.Time, held classic.Membership, generation int32) (obstacle string) {
	profile, owned, readable := g.readProfile(held.InstanceID, held.Profile)
	var assignment kmsg.ConsumerMemberAssignment
	switch {
	case !readable || len(held.Assignment) > maxProfileBytes || len(held.Assignment) > 0 && assignment.ReadFrom(held.Assignment) != nil:
		return "a member's subscription or assignment cannot be read"
	case len(assignment.UserData) > 0:
		return "its assignor has metadata of its own"
	case recordBytes(held.MemberID, &profile) > maxProfileBytes:
		return "a member's subscription is too large"
	}
	var assigned []kafka.PartitionID
	for _, topic := range assignment.Topics {
		assigned = g.appendByID(assigned, topic.Topic, topic.Partitions)
	}
	m := &member{id: held.MemberID, epoch: generation, previousEpoch: generation, assigned: ordered(assigned)}
	m.target = m.assigned
	// A cooperative member may still be giving up what it had when it last joined.
	if m.revoking = without(owned, m.assigned); len(m.revoking) > 0 {
		m.state = unrevoked
	}
	g.holders.take(m.assigned, generation)
	g.holders.take(m.revoking, generation)
	m.subscription = g.interests.subscribe(&profile)
	m.profile = profile
	g.enrol(m)
	g.touch(now, m, 0)
	g.saveMember(m)
	return ""
}

// Downgradable reports whether the group has members, all classic, and may become a classic group.
func (g *Group) Downgradable() bool {
	return g.classics > 0 && g.classics == len(g.members) && g.rules.Downgrade && g.classics < g.rules.Classic.MaxMembers
}

// AsClassic returns the record of a classic group in the place of one that is empty or Downgradable.
func (g *Group) AsClassic() coordrecord.Group {
	record := coordrecord.Group{ProtocolType: classic.ConsumerProtocol, StateTimeMs: g.since.UnixMilli()}
	members := g.inOrder()
	if len(members) == 0 {
		return record
	}
	protocol := g.commonProtocol(members[0])
	for _, m := range members {
		offers := m.profile.Classic.Protocols
		offer := max(0, slices.IndexFunc(offers, func(p coordrecord.ClassicProtocol) bool { return p.Name == protocol }))
		record.Members = append(record.Members, coordrecord.Member{
			ID: m.id, InstanceID: m.profile.InstanceID, ClientID: m.profile.ClientID, ClientHost: m.profile.ClientHost,
			RebalanceTimeoutMs: m.profile.RebalanceTimeoutMs, SessionTimeoutMs: m.profile.Classic.SessionTimeoutMs,
			Subscription: offers[offer].Metadata, Assignment: g.embedAssignment(m),
		})
	}
	departed := record.Members[0]
	departed.ID, departed.InstanceID, departed.Assignment = Departed, nil, nil
	record.Members = append(record.Members, departed)
	record.Generation, record.Protocol, record.Leader = g.targetEpoch, &protocol, &members[0].id
	return record
}

func (g *Group) commonProtocol(m *member) string {
	for _, p := range m.profile.Classic.Protocols {
		if g.offers[p.Name] == g.classics {
			return p.Name
		}
	}
	return m.protocol().Name // only records that disagree lead here, and the rebalance sorts that out
}
