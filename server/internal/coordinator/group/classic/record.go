package classic

import (
	"time"

	"github.com/millrace-broker/millrace/internal/coordrecord"
)

func (g *Group) save(record coordrecord.Group, done func(time.Time, error)) {
	g.output.Saves = append(g.output.Saves, Save{record, done})
}

// record describes the group, with other assignments than the members have if assignment is set.
func (g *Group) record(assignment func(*member) []byte) coordrecord.Group {
	record := coordrecord.Group{ProtocolType: g.protocolType, Generation: g.generation, StateTimeMs: -1}
	if !g.since.IsZero() {
		record.StateTimeMs = g.since.UnixMilli()
	}
	if len(g.members) > 0 {
		record.Protocol, record.Leader = new(g.protocol), new(g.leader.id)
	}
	for _, m := range g.bySeniority() {
		saved := coordrecord.Member{
			ID: m.id, InstanceID: m.instanceID, ClientID: m.ClientID, ClientHost: m.ClientHost, Assignment: m.assignment,
			SessionTimeoutMs: int32(m.Session.Milliseconds()), RebalanceTimeoutMs: int32(m.Rebalance.Milliseconds()),
		}
		saved.Subscription, _ = m.metadata(g.protocol)
		if assignment != nil {
			saved.Assignment = assignment(m)
		}
		record.Members = append(record.Members, saved)
	}
	return record
}

// Restore returns the group that a record describes. Each member has a whole session in which to find it.
func Restore(rules *Rules, now time.Time, record coordrecord.Group) *Group {
	g := &Group{rules: rules, state: Empty, generation: record.Generation, protocolType: record.ProtocolType}
	if record.StateTimeMs >= 0 {
		g.since = time.UnixMilli(record.StateTimeMs)
	}
	if len(record.Members) == 0 {
		return g
	}
	g.state = Stable
	if record.Protocol != nil {
		g.protocol = *record.Protocol
	}
	for _, saved := range record.Members {
		g.restoreMember(now, saved)
	}
	if record.Leader != nil {
		g.leader = g.members[*record.Leader]
	}
	switch {
	case len(g.members) > rules.MaxMembers:
		g.rebalance(now, "it has more members than group.max.size")
	case g.leader == nil || len(g.members) < len(record.Members):
		g.rebalance(now, "its record is inconsistent")
	}
	return g
}

func (g *Group) restoreMember(now time.Time, saved coordrecord.Member) {
	// Kafka has been known to store a static member under two ids. The later one stands.
	if twin := g.members[saved.ID]; twin != nil {
		g.remove(twin)
	}
	if saved.InstanceID != nil && g.instances[*saved.InstanceID] != nil {
		g.remove(g.instances[*saved.InstanceID])
	}
	m := g.add(saved.ID, saved.InstanceID, Profile{
		ClientID: saved.ClientID, ClientHost: saved.ClientHost, Protocols: []Protocol{{g.protocol, saved.Subscription}},
		Session:   time.Duration(saved.SessionTimeoutMs) * time.Millisecond,
		Rebalance: time.Duration(saved.RebalanceTimeoutMs) * time.Millisecond,
	})
	m.assignment = saved.Assignment
	g.charge(m)
	g.touch(now, m)
}
