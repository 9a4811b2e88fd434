package classic

import (
	"bytes"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// What a member and a protocol are taken to cost, besides their strings.
const (
	memberOverhead   = 512
	protocolOverhead = 96
)

// Protocol is one way of dividing the work that a member offers, with its metadata for it.
type Protocol struct {
	Name     string
	Metadata []byte
}

// Profile is what a member says of itself when it joins.
type Profile struct {
	ClientID, ClientHost string
	Session, Rebalance   time.Duration
	// Protocols are in order of preference.
	Protocols []Protocol
}

func (p *Profile) bytes() int {
	n := len(p.ClientID) + len(p.ClientHost)
	for _, protocol := range p.Protocols {
		n += protocolOverhead + len(protocol.Name) + len(protocol.Metadata)
	}
	return n
}

func (p *Profile) metadata(protocol string) (metadata []byte, offered bool) {
	for _, offer := range p.Protocols {
		if offer.Name == protocol {
			return offer.Metadata, true
		}
	}
	return nil, false
}

func (p *Profile) offersSame(other *Profile) bool {
	return slices.EqualFunc(p.Protocols, other.Protocols, func(a, b Protocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
}

type member struct {
	Profile
	id         string
	instanceID *string
	seniority  uint64
	assignment []byte
	charged    int // its share of Group.bytes

	parkedJoin func(Joined)
	parkedSync func(Synced)
	newcomer   bool // has been in no generation yet
	unsynced   bool

	expires time.Time // zero unless it is in Group.sessions
	slot    int
}

// charge brings the group's bytes up to date with a member's.
func (g *Group) charge(m *member) {
	n := memberOverhead + len(m.id) + m.bytes() + len(m.assignment)
	if m.instanceID != nil {
		n += len(*m.instanceID)
	}
	g.bytes, m.charged = g.bytes+n-m.charged, n
}

// makeMaps is put off until needed, as many groups only ever hold offsets.
func (g *Group) makeMaps() {
	if g.members == nil {
		g.members, g.instances, g.invited = map[string]*member{}, map[string]*member{}, map[string]*member{}
		g.offers = map[string]int{}
	}
}

func (g *Group) add(id string, instanceID *string, profile Profile) *member {
	g.makeMaps()
	g.admitted++
	m := &member{id: id, instanceID: instanceID, seniority: g.admitted}
	g.members[id] = m
	if instanceID != nil {
		g.instances[*instanceID] = m
	}
	g.setProfile(m, profile)
	return m
}

func (g *Group) setProfile(m *member, profile Profile) {
	for _, protocol := range m.Protocols {
		g.offers[protocol.Name]--
		if g.offers[protocol.Name] == 0 {
			delete(g.offers, protocol.Name)
		}
	}
	m.Profile = profile
	for _, protocol := range m.Protocols {
		g.offers[protocol.Name]++
	}
	g.charge(m)
}

// remove forgets a member or an invitation, and leaves the consequences to the caller.
func (g *Group) remove(m *member) {
	g.answerJoin(m, JoinFailure("", kerr.UnknownMemberID))
	m.answerSync(Synced{Err: kerr.UnknownMemberID})
	g.markSynced(m)
	g.sessions.cancel(m)
	g.setProfile(m, Profile{})
	g.bytes -= m.charged
	delete(g.members, m.id)
	delete(g.invited, m.id)
	if m.instanceID != nil {
		delete(g.instances, *m.instanceID)
	}
	if g.leader == m {
		g.leader = nil
	}
}

// rename gives a static member's place to a new process, and fences the old one.
func (g *Group) rename(m *member, id string) {
	g.answerJoin(m, JoinFailure(m.id, kerr.FencedInstanceID))
	m.answerSync(Synced{Err: kerr.FencedInstanceID})
	delete(g.members, m.id)
	m.id, g.members[id] = id, m
}

func (g *Group) parkJoin(m *member, reply func(Joined)) {
	// An earlier join is one that the client has given up on.
	g.answerJoin(m, JoinFailure(m.id, kerr.RebalanceInProgress))
	m.parkedJoin = reply
	g.joined++
}

func (g *Group) answerJoin(m *member, answer Joined) {
	if reply := m.parkedJoin; reply != nil {
		m.parkedJoin = nil
		g.joined--
		reply(answer)
	}
}

func (m *member) answerSync(answer Synced) {
	if reply := m.parkedSync; reply != nil {
		m.parkedSync = nil
		reply(answer)
	}
}

func (g *Group) markSynced(m *member) {
	if m.unsynced {
		m.unsynced = false
		g.unsynced--
		if g.unsynced == 0 {
			g.deadline = time.Time{}
		}
	}
}
