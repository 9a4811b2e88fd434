package classic

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	// newcomerPatience drops a new member whose first join is never answered. An old
	// client that gives up and joins again leaves such a ghost behind each time.
	newcomerPatience = 5 * time.Minute
	maxProtocols     = 64
	// maxNameBytes is what a string holds in a group's record, and in old versions of the responses.
	maxNameBytes = math.MaxInt16
	// maxQuotedBytes bounds a client's text where it becomes part of ours.
	maxQuotedBytes = 255
)

// ErrLimit marks a request that was refused for a limit which its error code does not name.
var ErrLimit = errors.New("over the limit")

var errNoRoom = OverLimit(kerr.CoordinatorNotAvailable, "millrace.max.group.member.bytes")

// OverLimit returns an error that is both code and ErrLimit.
func OverLimit(code *kerr.Error, format string, args ...any) error {
	return fmt.Errorf("%w of %s (%w)", ErrLimit, fmt.Sprintf(format, args...), code)
}

// Join is a request to be in the group's next generation.
type Join struct {
	Caller
	Profile
	ProtocolType string
	Reason       string
	// TwoStep clients are first told their id, and then join with it (KIP-394).
	TwoStep bool
	// CanSkipAssignment clients understand Joined.SkipAssignment (KIP-814).
	CanSkipAssignment bool
	// Room is how many more bytes the broker has for members.
	Room int
	// SeesTopic says which topics the caller may know of, for a group in which the broker assigns.
	SeesTopic func(name string) bool
}

// Joined answers a Join.
type Joined struct {
	Err                    error
	MemberID, LeaderID     string
	Generation             int32
	ProtocolType, Protocol string
	// Members is for the leader alone.
	Members        []Member
	SkipAssignment bool
}

// JoinFailure returns the answer to a join that failed.
func JoinFailure(memberID string, err error) Joined {
	return Joined{Err: err, MemberID: memberID, Generation: -1}
}

// Join calls reply now, or when the rebalance has gathered its members.
func (g *Group) Join(now time.Time, req Join, reply func(Joined)) {
	m, err := g.vet(&req)
	switch {
	case err != nil:
		reply(JoinFailure(req.MemberID, err))
	case g.fullFor(m):
		reply(JoinFailure("", kerr.GroupMaxSizeReached))
		if m != nil {
			g.dismiss(now, m, "found the group full")
		}
	case m == nil && req.InstanceID == nil && req.TwoStep:
		reply(JoinFailure(g.invite(now, &req), kerr.MemberIDRequired))
	case m == nil:
		g.admit(now, g.rules.NewID(&req), &req, reply)
	case g.invited[m.id] == m:
		g.remove(m)
		g.admit(now, m.id, &req, reply)
	case req.MemberID == "":
		g.replace(now, m, &req, reply)
	default:
		g.rejoin(now, m, &req, reply)
	}
	g.endJoinsIfAllIn(now)
}

// vet returns the member or invitation that a join is for, which is nil for a stranger.
func (g *Group) vet(req *Join) (m *member, err error) {
	if err := g.rules.Check(req); err != nil {
		return nil, err
	}
	if !g.compatible(req) {
		return nil, kerr.InconsistentGroupProtocol
	}
	switch {
	case req.MemberID == "" && req.InstanceID != nil:
		m = g.instances[*req.InstanceID]
	case req.InstanceID == nil && g.invited[req.MemberID] != nil:
		m = g.invited[req.MemberID]
	case req.MemberID != "":
		if m, err = g.find(req.Caller); err != nil {
			return nil, err
		}
	}
	growth := memberOverhead + req.bytes()
	if m != nil {
		growth = req.bytes() - m.bytes()
	}
	return m, g.rules.CheckGrowth(g.bytes, growth, req.Room)
}

// Check refuses a join that no group could take, and drops the protocols that it repeats.
func (r *Rules) Check(req *Join) error {
	if req.Session < r.MinSession || req.Session > r.MaxSession {
		return kerr.InvalidSessionTimeout
	}
	if !req.withinLimits() {
		return OverLimit(kerr.InvalidRequest, "%d protocols, with names and an instance id of %d bytes", maxProtocols, maxNameBytes)
	}
	req.Protocols = distinct(req.Protocols)
	return nil
}

// CheckGrowth refuses to let a group of some bytes grow past MaxBytes, or by more than the broker has room for.
func (r *Rules) CheckGrowth(bytes, growth, room int) error {
	switch {
	case growth > max(r.MaxBytes-bytes, 0):
		return OverLimit(kerr.GroupMaxSizeReached, "%d bytes for the members of one group", r.MaxBytes)
	case growth > max(room, 0):
		return errNoRoom
	default:
		return nil
	}
}

func (req *Join) withinLimits() bool {
	return len(req.Protocols) <= maxProtocols && len(req.ProtocolType) <= maxNameBytes && len(req.MemberID) <= maxNameBytes &&
		(req.InstanceID == nil || len(*req.InstanceID) <= maxNameBytes) &&
		!slices.ContainsFunc(req.Protocols, func(p Protocol) bool { return len(p.Name) > maxNameBytes })
}

// distinct keeps the first mention of each protocol, so that a member has one vote for it.
func distinct(protocols []Protocol) []Protocol {
	kept := make([]Protocol, 0, len(protocols))
	for _, protocol := range protocols {
		if !slices.ContainsFunc(kept, func(p Protocol) bool { return p.Name == protocol.Name }) {
			kept = append(kept, protocol)
		}
	}
	return kept
}

func (g *Group) compatible(req *Join) bool {
	if len(g.members) == 0 {
		return req.ProtocolType != "" && len(req.Protocols) > 0
	}
	return req.ProtocolType == g.protocolType && slices.ContainsFunc(req.Protocols, g.offeredByAll)
}

func (g *Group) offeredByAll(p Protocol) bool { return g.offers[p.Name] == len(g.members) }

// fullFor counts only those who have joined during a rebalance, which is how a group shrinks to a lowered limit.
func (g *Group) fullFor(m *member) bool {
	if g.state == Preparing {
		return g.joined >= g.rules.MaxMembers && (m == nil || m.parkedJoin == nil)
	}
	return len(g.members) >= g.rules.MaxMembers && (m == nil || g.members[m.id] != m)
}

// NewID makes up an id for a member.
func (r *Rules) NewID(req *Join) string {
	prefix := req.ClientID
	if req.InstanceID != nil {
		prefix = *req.InstanceID
	}
	return clip(prefix) + "-" + r.UniqueSuffix()
}

func clip(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxQuotedBytes)], "")
}

func (g *Group) invite(now time.Time, req *Join) (id string) {
	g.makeMaps()
	m := &member{id: g.rules.NewID(req)}
	g.invited[m.id] = m
	g.charge(m)
	g.sessions.schedule(m, now.Add(req.Session))
	return m.id
}

func (g *Group) admit(now time.Time, id string, req *Join, reply func(Joined)) {
	g.protocolType = req.ProtocolType
	m := g.add(id, req.InstanceID, req.Profile)
	m.newcomer = true
	g.sessions.schedule(m, now.Add(newcomerPatience))
	g.parkJoin(m, reply)
	g.rebalance(now, id+" "+withReason("joined", req.Reason))
	g.prolongGathering(now)
}

func (g *Group) rejoin(now time.Time, m *member, req *Join, reply func(Joined)) {
	// A leader joins a stable group again when it wants a new assignment. Otherwise
	// a join that changes nothing means that the last answer was lost.
	if m.offersSame(&req.Profile) && (g.state == Completing || g.state == Stable && m != g.leader) {
		g.touch(now, m)
		reply(g.welcome(m))
		return
	}
	g.setProfile(m, req.Profile)
	g.parkJoin(m, reply)
	g.touch(now, m)
	g.rebalance(now, m.id+" "+withReason("joined again", req.Reason))
}

// replace puts a restarted static member in its old place, without a rebalance if it can (KIP-345).
func (g *Group) replace(now time.Time, m *member, req *Join, reply func(Joined)) {
	oldID, id, generation := m.id, g.rules.NewID(req), g.generation
	g.rename(m, id)
	g.setProfile(m, req.Profile)
	g.parkJoin(m, reply)
	g.touch(now, m)
	if g.state != Stable || g.elect(g.bySeniority()) != g.protocol {
		// While completing, the leader may be assigning to the old id.
		g.rebalance(now, id+" "+withReason("replaced "+oldID, req.Reason))
		return
	}
	canSkip := req.CanSkipAssignment
	g.save(g.record(nil), func(now time.Time, err error) {
		if g.state != Stable || g.generation != generation || g.members[id] != m {
			return // the join has been answered, or now waits for a rebalance
		}
		answer := g.welcome(m)
		switch {
		case err != nil:
			answer = JoinFailure("", err)
		case m == g.leader && canSkip:
			answer.SkipAssignment = true
		case m == g.leader:
			// An assignment that it made now would be ignored, so it must not learn that it leads.
			answer.LeaderID, answer.Members = oldID, nil
		}
		g.answerJoin(m, answer)
		g.touch(now, m)
	})
}

func (g *Group) welcome(m *member) Joined {
	answer := Joined{MemberID: m.id, LeaderID: g.leader.id, Generation: g.generation, ProtocolType: g.protocolType, Protocol: g.protocol}
	if m == g.leader {
		answer.Members = g.roster(true)
	}
	return answer
}
