package modern

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// The epochs with which a member comes and goes.
const (
	joining = 0
	leaving = -1
	pausing = -2 // a static member, whose place is kept for its session
)

// Heartbeat is a ConsumerGroupHeartbeat or ShareGroupHeartbeat request. A field that is nil, or a
// time-out of -1, has not changed, unless the request joins.
type Heartbeat struct {
	Kind Kind
	classic.Caller
	Epoch                   int32
	ClientID, ClientHost    string
	RackID, Regex, Assignor *string
	RebalanceTimeoutMs      int32
	Topics                  []string
	Owned                   []kafka.PartitionID
	// Matches answers [Group.Unmatched].
	Matches *Matches
}

// Standing answers a Heartbeat.
type Standing struct {
	Epoch    int32
	Interval time.Duration
	// Assignment is to be sent only if Tell is set.
	Assignment []kafka.PartitionID
	Tell       bool
	// Starved is set if topics that the member wants are left out for lack of memory.
	Starved bool
}

// Joins reports whether the request may make a member, and so a group.
func (req *Heartbeat) Joins() bool { return req.Epoch == joining }

// Check refuses a request that no group could take, and puts its lists in order.
func (req *Heartbeat) Check(rules *Rules) error {
	if fault := req.fault(); fault != "" {
		return errcode.New(kerr.InvalidRequest, "%s", fault)
	}
	if req.Assignor != nil && !slices.Contains(rules.Assignors, *req.Assignor) {
		return errcode.New(kerr.UnsupportedAssignor, "the assignor %q is not one of %s",
			errcode.Clip(*req.Assignor), strings.Join(rules.Assignors, ", "))
	}
	slices.Sort(req.Topics)
	req.Topics, req.Owned = slices.Compact(req.Topics), ordered(req.Owned)
	return nil
}

func (req *Heartbeat) fault() string {
	blank := func(text *string) bool { return text != nil && strings.TrimSpace(*text) == "" }
	tooLong := func(text string) bool { return len(text) > math.MaxInt16 }
	switch {
	case blank(&req.MemberID) || blank(req.InstanceID) || blank(req.RackID):
		return "a member id, an instance id or a rack id is empty"
	case tooLong(req.MemberID) || tooLong(textOf(req.InstanceID)) || tooLong(textOf(req.RackID)) ||
		tooLong(textOf(req.Regex)) || slices.ContainsFunc(req.Topics, tooLong):
		return "a name is longer than 32767 bytes"
	case req.Epoch < pausing || req.Epoch == pausing && req.InstanceID == nil:
		return "the member epoch is below -1, and only a static member may leave with -2"
	case !req.Joins():
		return ""
	case req.Kind == Share && len(req.Topics) == 0, req.Topics == nil && req.Regex == nil:
		return "a member must say what it subscribes to when it joins"
	case req.Kind == Consumer && req.RebalanceTimeoutMs == -1:
		return "a member must give its rebalance time-out when it joins"
	case req.Kind == Consumer && (req.Owned == nil || len(req.Owned) > 0):
		return "a member must report that it owns no partitions when it joins"
	default:
		return ""
	}
}

// complete reports whether a request repeats everything, as clients do when they may have missed an answer.
func (req *Heartbeat) complete() bool {
	subscribes := req.Topics != nil || req.Regex != nil
	return subscribes && (req.Kind == Share || req.RebalanceTimeoutMs != -1 && req.Owned != nil)
}

// Beat answers a heartbeat that has passed Check. If it fails, nothing has changed but the member's session,
// unless the member is in the group and there is no memory for any of its partitions.
func (g *Group) Beat(now time.Time, req *Heartbeat) (Standing, error) {
	if req.Epoch < joining {
		return Standing{Epoch: req.Epoch}, g.part(now, req)
	}
	m, err := g.sender(req)
	if err != nil {
		return Standing{}, err
	}
	pace := g.pace()
	if m != nil && !req.Joins() {
		g.touch(now, m, pace.Session)
	}
	if m, err = g.update(now, m, req); err != nil {
		return Standing{}, err
	}
	g.touch(now, m, pace.Session)
	g.advance(now, pace.Assignment)
	missedAnswer := req.Epoch != m.epoch || m.restored || req.complete()
	tell := g.reconcile(now, m, claim{req.Owned != nil, req.Owned}) || missedAnswer
	m.restored = false
	starved := m.subscription.starved || g.states.starved
	if starved && len(m.assigned) == 0 && len(m.revoking) == 0 {
		return Standing{}, classic.OverLimit(kerr.CoordinatorNotAvailable, "the memory for a group's partitions")
	}
	starved = starved || !g.roomFor(req.Matches)
	return Standing{Epoch: m.epoch, Interval: pace.Heartbeat, Assignment: m.assigned, Tell: tell, Starved: starved}, nil
}

// sender returns the member that a heartbeat is from or whose place it takes, or nil for a newcomer.
func (g *Group) sender(req *Heartbeat) (*member, error) {
	if !req.Joins() {
		m, err := g.find(req.Caller)
		if err != nil {
			return nil, err
		}
		return m, g.checkEpoch(m, req)
	}
	if g.states.exclusive {
		return nil, errBusy
	}
	m, err := g.placeOf(req.Caller)
	if err == nil && m != nil && m.id != req.MemberID && m.epoch != pausing && !m.classic() {
		return nil, errcode.New(kerr.UnreleasedInstanceID, "%v has the instance id, and has not left", m)
	}
	return m, err
}

// placeOf returns the member whose place a caller would take by joining, or nil.
func (g *Group) placeOf(caller classic.Caller) (*member, error) {
	m := g.members[caller.MemberID]
	if caller.InstanceID == nil {
		return m, nil
	}
	holder := g.instances[*caller.InstanceID]
	if m != nil && m != holder {
		return nil, errcode.New(kerr.FencedInstanceID, "%v has joined under another instance id, or none", m)
	}
	return holder, nil
}

// checkEpoch passes the previous epoch too, as the answer that ended it may have been lost.
func (g *Group) checkEpoch(m *member, req *Heartbeat) error {
	g.recall(m, req.Epoch)
	withinAssignment := g.kind == Share || req.Owned != nil && len(without(req.Owned, m.assigned)) == 0
	if req.Epoch == m.epoch || req.Epoch == m.previousEpoch && req.Epoch < m.epoch && withinAssignment {
		return nil
	}
	return errcode.New(kerr.FencedMemberEpoch, "the member's epoch is %d, not %d; it must give up its partitions and join again",
		m.epoch, req.Epoch)
}

// recall takes a restored member's word for an epoch that the last coordinator can have given it without storing that.
func (g *Group) recall(m *member, epoch int32) {
	if m.restored && !m.classic() && m.epoch > 0 && m.epoch < epoch && epoch <= g.targetEpoch {
		m.previousEpoch, m.epoch = m.epoch, epoch
	}
}

// update stores what a heartbeat says of its member, and makes the member if it is nil.
func (g *Group) update(now time.Time, m *member, req *Heartbeat) (*member, error) {
	var former coordrecord.ConsumerMember
	if m != nil {
		former = m.profile
	}
	profile, differs := req.over(former)
	differs = differs || m == nil
	if differs || m.id != req.MemberID {
		if err := g.admit(m, req.MemberID, &profile); err != nil {
			return nil, err
		}
	}
	fits := g.roomFor(req.Matches)
	if !fits && !g.interests.regexes[req.Matches.Regex].resolved() { // otherwise the group goes on with what it matched before
		return nil, classic.OverLimit(kerr.CoordinatorNotAvailable, "the memory for the topics that a regular expression matches")
	}
	m = g.seat(m, req.MemberID)
	if differs {
		profile.ClientID = strings.Clone(profile.ClientID) // it points into the request's buffer
		g.setProfile(now, m, profile)
	}
	if req.Matches != nil && fits {
		g.setMatches(now, *req.Matches)
	}
	return m, nil
}

// seat returns the member that has an id from now on: a new one if m is nil, or else m.
func (g *Group) seat(m *member, id string) *member {
	if m == nil {
		return &member{id: id}
	}
	if m.id != id || m.epoch == pausing {
		g.rename(m, id)
	}
	return m
}

// over returns a profile with what the request says, and whether that differs.
func (req *Heartbeat) over(former coordrecord.ConsumerMember) (p coordrecord.ConsumerMember, differs bool) {
	p = former
	if req.Joins() { // it says all that it wants, which need not be what a static member's last process wanted
		p = coordrecord.ConsumerMember{InstanceID: former.InstanceID}
	}
	p.ClientID, p.ClientHost, p.Classic = req.ClientID, req.ClientHost, nil
	p.InstanceID, p.RackID = cmp.Or(req.InstanceID, p.InstanceID), cmp.Or(req.RackID, p.RackID)
	p.Regex, p.Assignor = cmp.Or(req.Regex, p.Regex), cmp.Or(req.Assignor, p.Assignor)
	if req.RebalanceTimeoutMs != -1 {
		p.RebalanceTimeoutMs = req.RebalanceTimeoutMs
	}
	if req.Topics != nil || req.Joins() {
		p.Topics, differs = req.Topics, !slices.Equal(req.Topics, former.Topics)
	}
	return p, differs || former.Classic != nil || p.ClientID != former.ClientID || p.ClientHost != former.ClientHost ||
		p.RebalanceTimeoutMs != former.RebalanceTimeoutMs || !sameText(p.RackID, former.RackID) ||
		textOf(p.Regex) != textOf(former.Regex) || !sameText(p.Assignor, former.Assignor)
}

// part lets a member leave, for good or for a while.
func (g *Group) part(now time.Time, req *Heartbeat) error {
	m, err := g.find(req.Caller)
	if err != nil {
		return err
	}
	if req.Epoch == leaving {
		g.dismiss(now, m, "left")
		return nil
	}
	g.finishRevoking(m)
	m.epoch = pausing
	g.saveCurrent(m)
	return nil
}
