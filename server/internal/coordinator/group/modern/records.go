package modern

import (
	"maps"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/coordrecord"
)

// keyTypes are the types of record that both kinds of group have.
type keyTypes struct {
	epoch, member, targetEpoch, target, current coordrecord.KeyType
}

func (k Kind) keyTypes() keyTypes {
	if k == Share {
		return keyTypes{
			coordrecord.ShareEpochType, coordrecord.ShareMemberType,
			coordrecord.ShareTargetEpochType, coordrecord.ShareTargetType, coordrecord.ShareCurrentType,
		}
	}
	return keyTypes{
		coordrecord.ConsumerEpochType, coordrecord.ConsumerMemberType,
		coordrecord.ConsumerTargetEpochType, coordrecord.ConsumerTargetType, coordrecord.ConsumerCurrentType,
	}
}

// KindOf returns the kind of group that exists as long as a record of this type does.
func KindOf(t coordrecord.KeyType) (kind Kind, defining bool) {
	for _, kind := range []Kind{Consumer, Share} {
		if kind.keyTypes().epoch == t {
			return kind, true
		}
	}
	return "", false
}

func (g *Group) save(t coordrecord.KeyType, name string, value coordrecord.ModernValue) {
	g.output.Records = append(g.output.Records, Record{coordrecord.ModernKey{Type: t, Group: g.id, Name: name}, value})
}

func (g *Group) saveEpoch() {
	epoch := coordrecord.ConsumerEpoch{Epoch: g.epoch, Hash: g.interests.hash}
	if g.kind == Share {
		g.save(coordrecord.ShareEpochType, "", coordrecord.ShareEpoch(epoch))
	} else {
		g.save(coordrecord.ConsumerEpochType, "", epoch)
	}
}

func (g *Group) saveTargetEpoch(now time.Time) {
	g.save(g.kind.keyTypes().targetEpoch, "", coordrecord.TargetEpoch{Epoch: g.targetEpoch, TimeMs: now.UnixMilli()})
}

func (g *Group) saveMember(m *member) {
	g.saveProfile(m)
	g.saveTarget(m)
	g.saveCurrent(m)
}

func (g *Group) saveProfile(m *member) {
	if p := m.profile; g.kind == Share {
		g.save(coordrecord.ShareMemberType, m.id, coordrecord.ShareMember{RackID: p.RackID, ClientID: p.ClientID, ClientHost: p.ClientHost, Topics: p.Topics})
	} else {
		g.save(coordrecord.ConsumerMemberType, m.id, p)
	}
}

func (g *Group) saveTarget(m *member) {
	g.save(g.kind.keyTypes().target, m.id, coordrecord.Target{Topics: ByTopic(m.target)})
}

func (g *Group) saveCurrent(m *member) {
	if g.kind == Share {
		g.save(coordrecord.ShareCurrentType, m.id, coordrecord.ShareCurrent{Epoch: m.epoch, PreviousEpoch: m.previousEpoch, Assigned: ByTopic(m.assigned)})
		return
	}
	g.save(coordrecord.ConsumerCurrentType, m.id, coordrecord.ConsumerCurrent{
		Epoch: m.epoch, PreviousEpoch: m.previousEpoch, State: int8(m.state),
		Assigned: g.holders.dated(m.assigned), Revoking: g.holders.dated(m.revoking),
	})
}

// saveDeparture ends the member with its first tombstone, so that no load finds it without its partitions.
func (g *Group) saveDeparture(m *member) {
	types := g.kind.keyTypes()
	for _, t := range []coordrecord.KeyType{types.member, types.current, types.target} {
		g.save(t, m.id, nil)
	}
}

// Erase leaves a tombstone for each of the group's records in the Output. The group is of no use afterwards.
func (g *Group) Erase() {
	types := g.kind.keyTypes()
	g.save(types.epoch, "", nil) // first: without it, a load takes the rest for leftovers
	g.save(types.targetEpoch, "", nil)
	for _, m := range g.inOrder() {
		g.saveDeparture(m)
	}
	for _, text := range slices.Sorted(maps.Keys(g.interests.regexes)) {
		g.save(coordrecord.RegexType, text, nil)
	}
	if g.kind == Share {
		g.save(coordrecord.ShareTopicsType, "", nil)
	}
}
