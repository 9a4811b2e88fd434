package modern

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

const (
	// What a member and a name in a list are taken to cost, besides their text.
	memberOverhead = 640
	nameOverhead   = 32
	// maxProfileBytes keeps what a member says of itself well within one batch of the default size.
	maxProfileBytes = 512 << 10
	// sweepInterval spaces the searches for members that are overdue, as each looks at all.
	sweepInterval = 100 * time.Millisecond
)

// memberState has Kafka's numbers.
type memberState int8

const (
	stable     memberState = iota
	unrevoked              // has been told to give up partitions
	unreleased             // waits for partitions that others hold
)

type member struct {
	id           string
	profile      coordrecord.ConsumerMember // its Topics are those of the subscription
	subscription *subscription

	epoch, previousEpoch       int32
	state                      memberState
	target, assigned, revoking []kafka.PartitionID // each in order
	retargeted                 bool                // it has not been reconciled with this target
	// restored is set from a load until its first heartbeat. Its epoch may have risen since it was stored.
	restored bool

	expires time.Time // its session
	due     time.Time // when it must have given up partitions or, if classic, have joined or synced; or zero
}

func (m *member) classic() bool { return m.profile.Classic != nil }

func (m *member) String() string { return fmt.Sprintf("member %q", errcode.Clip(m.id)) }

func textOf(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}

func sameText(a, b *string) bool { return (a == nil) == (b == nil) && textOf(a) == textOf(b) }

func listBytes(names []string) (n int) {
	for _, name := range names {
		n += nameOverhead + len(name)
	}
	return n
}

// ownBytes is the memory of a member without its subscription, which it may share.
func ownBytes(id string, p *coordrecord.ConsumerMember) int {
	n := memberOverhead + len(id) + len(p.ClientID) + len(p.ClientHost) + len(textOf(p.InstanceID)) + len(textOf(p.RackID))
	if p.Classic != nil {
		for _, protocol := range p.Classic.Protocols {
			n += 2*nameOverhead + len(protocol.Name) + len(protocol.Metadata)
		}
	}
	return n
}

// recordBytes is more than a member's record takes.
func recordBytes(id string, p *coordrecord.ConsumerMember) int {
	n := ownBytes(id, p) + len(textOf(p.Regex))
	for _, name := range p.Topics {
		n += len(name) + 3
	}
	return n
}

// find returns the member that a caller is.
func (g *Group) find(caller classic.Caller) (*member, error) {
	m := g.members[caller.MemberID]
	if caller.InstanceID != nil {
		holder := g.instances[*caller.InstanceID]
		if holder != nil && holder != m {
			return nil, errcode.New(kerr.FencedInstanceID, "%v has the instance id now", holder)
		}
		m = holder
	}
	if m == nil {
		return nil, errcode.New(kerr.UnknownMemberID, "the group has no such member")
	}
	return m, nil
}

// admit refuses a profile for which the group has no room. m is the member that it is to be given to, if there is one yet.
func (g *Group) admit(m *member, id string, p *coordrecord.ConsumerMember) error {
	most := g.rules.MaxConsumers
	if g.kind == Share {
		most = g.rules.MaxShareMembers
	}
	growth := ownBytes(id, p) + g.interests.growthFrom(p)
	if m != nil {
		growth -= ownBytes(m.id, &m.profile)
	}
	switch {
	case m == nil && len(g.members) >= most:
		return errcode.New(kerr.GroupMaxSizeReached, "the group has the %d members that group.%s.max.size allows", most, g.kind)
	case recordBytes(id, p) > maxProfileBytes:
		return classic.OverLimit(kerr.InvalidRequest, "%d bytes for one member's names and subscription", maxProfileBytes)
	default:
		return g.rules.Classic.CheckGrowth(g.Bytes(), growth, g.rules.Room())
	}
}

// enrol makes a member part of the group, and withdraw undoes that. Neither stores anything.
func (g *Group) enrol(m *member) {
	g.members[m.id] = m
	if id := m.profile.InstanceID; id != nil {
		g.instances[*id] = m
	}
	g.count(m, 1)
}

func (g *Group) withdraw(m *member) {
	delete(g.members, m.id)
	if id := m.profile.InstanceID; id != nil {
		delete(g.instances, *id)
	}
	g.count(m, -1)
}

func (g *Group) count(m *member, sign int) {
	g.memberBytes += sign * ownBytes(m.id, &m.profile)
	if !m.classic() {
		return
	}
	g.classics += sign
	for _, protocol := range m.profile.Classic.Protocols {
		g.offers[protocol.Name] += sign
		if g.offers[protocol.Name] == 0 {
			delete(g.offers, protocol.Name)
		}
	}
}

// setProfile stores what a member says of itself, which admit has passed. A new member has no subscription yet.
func (g *Group) setProfile(now time.Time, m *member, p coordrecord.ConsumerMember) {
	former := m.subscription
	m.subscription = g.interests.subscribe(&p)
	switch {
	case former == nil:
		g.raiseEpoch(now, m.String()+" joined")
	case former != m.subscription || !sameText(p.Assignor, m.profile.Assignor):
		g.raiseEpoch(now, m.String()+" changed its subscription")
		if len(m.target) > 0 { // it must not be left with topics that it no longer wants
			g.assignedAt = time.Time{}
		}
	}
	if former != nil {
		g.withdraw(m)
		g.unsubscribe(former)
	}
	m.profile = p
	g.enrol(m)
	g.saveProfile(m)
}

func (g *Group) unsubscribe(s *subscription) {
	if unused := g.interests.unsubscribe(s); unused != "" {
		g.save(coordrecord.RegexType, unused, nil)
	}
}

// rename gives a static member's place to a new process, which owns nothing yet.
func (g *Group) rename(m *member, id string) {
	g.saveDeparture(m)
	g.withdraw(m)
	m.id = id
	g.enrol(m)
	g.finishRevoking(m)
	m.epoch, m.previousEpoch, m.restored = 0, 0, false
	g.holders.backdate(m.assigned)
	g.saveMember(m)
}

// dismiss removes a member.
func (g *Group) dismiss(now time.Time, m *member, what string) {
	g.raiseEpoch(now, m.String()+" "+what)
	g.saveDeparture(m)
	g.withdraw(m)
	g.unsubscribe(m.subscription)
	g.release(m.assigned)
	g.release(m.revoking)
	if len(g.members) == 0 {
		g.interests.forgetTopics()
		g.report(classic.Empty, m.String()+" "+what)
	}
}

// inOrder returns the static members by instance id, so that a restart leaves their order alone, and then the others.
func (g *Group) inOrder() []*member {
	return slices.SortedFunc(maps.Values(g.members), func(a, b *member) int {
		x, y := a.profile.InstanceID, b.profile.InstanceID
		switch {
		case x == nil && y == nil:
			return cmp.Compare(a.id, b.id)
		case x == nil:
			return 1
		case y == nil:
			return -1
		default:
			return cmp.Compare(*x, *y)
		}
	})
}
