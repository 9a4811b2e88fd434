package modern

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
)

// A classic member of a consumer group is reconciled when it joins, and its epoch is its
// generation. It never leads, and is told to join again whenever it has a step to take.

// newestEmbedded is the newest version of the subscriptions and assignments inside classic requests.
const newestEmbedded = 3

// Join answers a JoinGroup request at once.
func (g *Group) Join(now time.Time, req classic.Join, reply func(classic.Joined)) {
	m, err := g.joinClassic(now, &req)
	if err != nil {
		reply(classic.JoinFailure(req.MemberID, err))
		return
	}
	reply(classic.Joined{MemberID: m.id, Generation: m.epoch, ProtocolType: classic.ConsumerProtocol, Protocol: m.protocol().Name})
}

// joinClassic sets req.MemberID if it asks the caller to join again with one.
func (g *Group) joinClassic(now time.Time, req *classic.Join) (*member, error) {
	if err := g.rules.Classic.Check(req); err != nil {
		return nil, err
	}
	if g.kind != Consumer || req.ProtocolType != classic.ConsumerProtocol {
		return nil, kerr.InconsistentGroupProtocol
	}
	m, err := g.placeOf(req.Caller)
	if req.InstanceID != nil && req.MemberID != "" {
		m, err = g.find(req.Caller)
	}
	if err != nil {
		return nil, err
	}
	profile, owned, readable := g.readProfile(req.InstanceID, req.Profile)
	if !readable || !g.sharesProtocol(m, req.Protocols) {
		return nil, kerr.InconsistentGroupProtocol
	}
	profile.Topics = slices.DeleteFunc(profile.Topics, func(name string) bool { return !req.SeesTopic(name) })
	id := req.MemberID
	if id == "" {
		id = g.rules.Classic.NewID(req)
	}
	if err := g.admit(m, id, &profile); err != nil {
		return nil, err
	}
	if req.MemberID == "" && req.InstanceID == nil && req.TwoStep {
		req.MemberID = id
		return nil, kerr.MemberIDRequired
	}
	if m != nil {
		profile.InstanceID = m.profile.InstanceID
	}
	m = g.seat(m, id)
	g.setProfile(now, m, profile)
	g.advance(now, g.pace().Assignment)
	g.reconcile(now, m, claim{true, owned})
	g.touch(now, m, 0)
	if m.state != unrevoked { // whose time keeps running, however often it joins
		m.due = time.Time{}
	}
	g.demand(now, m) // for its sync
	return m, nil
}

// readProfile translates what a classic member says of itself. Its first protocol tells what it subscribes to and owns.
func (g *Group) readProfile(instanceID *string, from classic.Profile) (p coordrecord.ConsumerMember, owned []kafka.PartitionID, ok bool) {
	var subscription kmsg.ConsumerMemberMetadata
	if len(from.Protocols) == 0 || len(from.Protocols[0].Metadata) > maxProfileBytes || subscription.ReadFrom(from.Protocols[0].Metadata) != nil {
		return p, nil, false
	}
	slices.Sort(subscription.Topics) // each of which fits a record, as it has come in a string that is no longer
	p = coordrecord.ConsumerMember{
		InstanceID: instanceID, RackID: subscription.Rack, ClientID: from.ClientID, ClientHost: from.ClientHost,
		Topics: slices.Compact(subscription.Topics), RebalanceTimeoutMs: int32(from.Rebalance.Milliseconds()),
		Classic: &coordrecord.ClassicMember{SessionTimeoutMs: int32(from.Session.Milliseconds())},
	}
	for _, protocol := range from.Protocols {
		p.Classic.Protocols = append(p.Classic.Protocols, coordrecord.ClassicProtocol(protocol))
	}
	for _, topic := range subscription.OwnedPartitions {
		owned = g.appendByID(owned, topic.Topic, topic.Partitions)
	}
	return p, ordered(owned), true
}

// appendByID passes over the partitions that do not exist.
func (g *Group) appendByID(list []kafka.PartitionID, name string, indexes []int32) []kafka.PartitionID {
	t, _ := g.rules.Catalog.Topic(name)
	for _, index := range indexes {
		if index >= 0 && index < t.Partitions {
			list = append(list, kafka.PartitionID{Topic: t.ID, Index: index})
		}
	}
	return list
}

// sharesProtocol keeps a protocol common to all classic members, which a downgrade needs. m is the caller's place, or nil.
func (g *Group) sharesProtocol(m *member, offered []classic.Protocol) bool {
	if m != nil {
		g.count(m, -1)
		defer g.count(m, 1)
	}
	return slices.ContainsFunc(offered, func(p classic.Protocol) bool { return g.offers[p.Name] == g.classics })
}

// protocol returns the one that a classic member is told to use.
func (m *member) protocol() coordrecord.ClassicProtocol { return m.profile.Classic.Protocols[0] }

// findClassic returns the classic member that a caller is, if it knows its generation.
func (g *Group) findClassic(caller classic.Caller, generation int32) (*member, error) {
	m, err := g.find(caller)
	switch {
	case err != nil:
		return nil, err
	case !m.classic():
		return nil, kerr.UnknownMemberID
	case generation != m.epoch:
		return nil, kerr.IllegalGeneration
	default:
		return m, nil
	}
}

// Sync answers a SyncGroup request at once.
func (g *Group) Sync(now time.Time, req classic.Sync, reply func(classic.Synced)) {
	m, err := g.findClassic(req.Caller, req.Generation)
	switch {
	case err != nil:
		reply(classic.Synced{Err: err})
	case req.ProtocolType != nil && *req.ProtocolType != classic.ConsumerProtocol, req.Protocol != nil && *req.Protocol != m.protocol().Name:
		reply(classic.Synced{Err: kerr.InconsistentGroupProtocol})
	case m.epoch != g.targetEpoch && m.state != unrevoked:
		reply(classic.Synced{Err: kerr.RebalanceInProgress})
	default:
		if m.state != unrevoked {
			m.due = time.Time{}
		}
		g.touch(now, m, 0)
		reply(classic.Synced{ProtocolType: classic.ConsumerProtocol, Protocol: m.protocol().Name, Assignment: g.embedAssignment(m)})
	}
}

// embedAssignment encodes a member's assignment as a classic leader would.
func (g *Group) embedAssignment(m *member) []byte {
	var assignment kmsg.ConsumerMemberAssignment
	if m.classic() && len(m.protocol().Metadata) >= 2 {
		assignment.Version = int16(min(m.protocol().Metadata[1], newestEmbedded)) // that of its subscription
	}
	for _, t := range g.named(m.assigned) {
		assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: t.Name, Partitions: t.Partitions})
	}
	return assignment.AppendTo(nil)
}

// Heartbeat keeps a classic member's session alive, and tells it whether to join again.
func (g *Group) Heartbeat(now time.Time, caller classic.Caller, generation int32) error {
	m, err := g.findClassic(caller, generation)
	if err != nil {
		return err
	}
	g.touch(now, m, 0)
	g.advance(now, g.pace().Assignment)
	waits := m.state == unreleased && m.epoch == g.targetEpoch &&
		slices.ContainsFunc(without(m.target, m.assigned), func(p kafka.PartitionID) bool { return !g.holders.free(p) })
	if waits || g.reconciled(m) {
		return nil
	}
	g.demand(now, m)
	return kerr.RebalanceInProgress
}

// Leave removes a member of either protocol. An operator may name a static one by its instance id alone.
func (g *Group) Leave(now time.Time, caller classic.Caller, _ string) error {
	if g.kind == Share {
		return kerr.UnknownMemberID
	}
	if caller.MemberID == "" && caller.InstanceID != nil && g.instances[*caller.InstanceID] != nil {
		caller.MemberID = g.instances[*caller.InstanceID].id
	}
	m, err := g.find(caller)
	if err == nil {
		g.dismiss(now, m, "left")
	}
	return err
}
