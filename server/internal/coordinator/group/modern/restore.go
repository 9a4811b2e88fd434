package modern

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/coordrecord"
)

// Stored is the latest value of each of one group's records.
type Stored map[coordrecord.ModernKey]coordrecord.ModernValue

func (s Stored) keys() []coordrecord.ModernKey {
	return slices.SortedFunc(maps.Keys(s), func(a, b coordrecord.ModernKey) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name))
	})
}

// Tombstones returns what removes the records.
func (s Stored) Tombstones() (records []Record) {
	for _, key := range s.keys() {
		records = append(records, Record{Key: key})
	}
	return records
}

// take removes a record and returns its value, or nil.
func (s Stored) take(g *Group, t coordrecord.KeyType, name string) coordrecord.ModernValue {
	key := coordrecord.ModernKey{Type: t, Group: g.id, Name: name}
	defer delete(s, key)
	return s[key]
}

// Restore returns the group that records describe, whose epoch was stored at since. It removes the records that
// it uses, so that leftovers remain. Each member has a whole session in which to find the group.
func Restore(rules *Rules, now, since time.Time, id string, kind Kind, records Stored) *Group {
	g, types := New(rules, since, id, kind), kind.keyTypes()
	switch v := records.take(g, types.epoch, "").(type) {
	case coordrecord.ConsumerEpoch:
		g.epoch, g.interests.hash = v.Epoch, v.Hash
	case coordrecord.ShareEpoch:
		g.epoch, g.interests.hash = v.Epoch, v.Hash
	}
	if v, found := records.take(g, types.targetEpoch, "").(coordrecord.TargetEpoch); found {
		g.targetEpoch = max(v.Epoch, firstEpoch)
	}
	g.epoch, g.cause = max(g.epoch, g.targetEpoch), "it was loaded"
	for _, key := range records.keys() {
		if key.Type == types.member {
			g.restoreMember(now, key.Name, records)
		}
	}
	for text, r := range g.interests.regexes {
		if v, found := records.take(g, coordrecord.RegexType, text).(coordrecord.RegexMatches); found {
			g.interests.resolve(now, r, Matches{Topics: slices.Compact(slices.Sorted(slices.Values(v.Topics)))})
		}
	}
	if kind == Share {
		v, _ := records.take(g, coordrecord.ShareTopicsType, "").(coordrecord.ShareTopics)
		g.states.restore(v)
	}
	g.interests.presume(g.rules.Catalog, g.members)
	return g
}

func (g *Group) restoreMember(now time.Time, id string, records Stored) {
	types, m := g.kind.keyTypes(), &member{id: id, restored: true}
	switch v := records.take(g, types.member, id).(type) {
	case coordrecord.ConsumerMember:
		m.profile = v
	case coordrecord.ShareMember:
		m.profile = coordrecord.ConsumerMember{RackID: v.RackID, ClientID: v.ClientID, ClientHost: v.ClientHost, Topics: v.Topics}
	}
	p := &m.profile
	if p.Classic != nil && len(p.Classic.Protocols) == 0 {
		p.Classic = nil
	}
	if p.InstanceID != nil && g.instances[*p.InstanceID] != nil { // the other keeps the instance id, and this one times out
		p.InstanceID = nil
	}
	p.Topics = slices.Compact(slices.Sorted(slices.Values(p.Topics)))
	m.subscription = g.interests.subscribe(p)
	g.enrol(m)
	g.touch(now, m, g.pace().Session)

	target, _ := records.take(g, types.target, id).(coordrecord.Target)
	m.target = flatten(target.Topics)
	switch v := records.take(g, types.current, id).(type) {
	case coordrecord.ConsumerCurrent:
		m.epoch, m.previousEpoch = v.Epoch, v.PreviousEpoch
		m.assigned, m.revoking = g.holders.restore(v.Assigned, v.Epoch), g.holders.restore(v.Revoking, v.Epoch)
	case coordrecord.ShareCurrent:
		m.epoch, m.previousEpoch, m.assigned = v.Epoch, v.PreviousEpoch, flatten(v.Assigned)
	}
	m.retargeted = !slices.Equal(m.assigned, m.target)
	if len(m.revoking) > 0 {
		m.state = unrevoked
		g.demand(now, m)
	}
}
