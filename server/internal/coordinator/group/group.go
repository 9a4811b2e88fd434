package group

import (
	"time"

	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/modern"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/offsets"
)

// Type is the protocol of a group, by the name that clients see.
type Type string

// The types.
const (
	Classic  Type = "classic"
	Consumer      = Type(modern.Consumer)
	Share         = Type(modern.Share)
)

// membership is what a [classic.Group] and a [modern.Group] have in common.
type membership interface {
	Join(now time.Time, req classic.Join, reply func(classic.Joined))
	Sync(now time.Time, req classic.Sync, reply func(classic.Synced))
	Heartbeat(now time.Time, caller classic.Caller, generation int32) error
	Leave(now time.Time, caller classic.Caller, reason string) error
	Expire(now time.Time)
	NextDeadline() time.Time

	State() classic.State
	Since() time.Time
	ProtocolType() string
	Size() int
	Bytes() int
	Vacant() bool
	Describe() classic.Description
	Subscriptions() (topics map[string]bool, known bool)
}

type group struct {
	id      string
	members membership
	offsets offsets.Table

	recorded bool // the log has a classic record of its members
	writes   int  // appends that are not done
	backlog  backlog
	charged  charge
	timer    *time.Timer
	wakeAt   time.Time // when the timer fires; zero if it will not
}

// charge is a group's share of the coordinator's memberBytes and stateBytes.
type charge struct{ members, state int }

// groupOverhead is about what a group takes without members or offsets.
const groupOverhead = 1 << 10

// modern returns the members of a consumer or share group, and otherwise nil.
func (g *group) modern() *modern.Group {
	members, _ := g.members.(*modern.Group)
	return members
}

// classic returns the members of a classic group, and otherwise nil.
func (g *group) classic() *classic.Group {
	members, _ := g.members.(*classic.Group)
	return members
}

func (g *group) kind() Type {
	if members := g.modern(); members != nil {
		return Type(members.Kind())
	}
	return Classic
}

// exists is false for a group that is as if nobody had ever named it.
func (g *group) exists() bool {
	return g.recorded || g.writes > 0 || !g.backlog.empty() || g.modern() != nil || !g.members.Vacant() || !g.offsets.IsEmpty()
}

// cost includes the names that members keep in memory, which can far outweigh them.
func (g *group) cost() charge {
	names := len(g.id) + len(g.members.ProtocolType())
	cost := charge{g.members.Bytes() + g.backlog.bytes, groupOverhead + names + g.offsets.Bytes()}
	if members := g.modern(); members != nil {
		cost.state += members.StateBytes()
	}
	if cost.members > 0 {
		cost.members += names
	}
	return cost
}

// nextDeadline returns when the group has something to do, or the zero time.
func (g *group) nextDeadline() time.Time {
	next, retry := g.members.NextDeadline(), g.backlog.retryAt
	if !retry.IsZero() && !g.backlog.writing && (next.IsZero() || retry.Before(next)) {
		return retry
	}
	return next
}

func (g *group) disarm() {
	if g.timer != nil {
		g.timer.Stop()
		g.timer, g.wakeAt = nil, time.Time{}
	}
}
