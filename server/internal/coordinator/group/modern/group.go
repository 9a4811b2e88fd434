// Package modern is the membership of one consumer group (KIP-848) or share group
// (KIP-932), as a state machine without I/O, goroutines or a clock.
//
// The group's epoch rises with each change of its members or their topics. The
// assignor then gives each member a target, and the member reaches that in its own
// heartbeats: it gives up what it must, and then takes what nobody holds. In a
// share group nobody holds a partition, so both happen at once.
//
// After each call its driver takes the Output, and arranges to call Expire at
// NextDeadline. It passes on no answer until the records so far are stored.
//
// Invariants:
//   - A consumer group grants no partition that another member has, or has yet to give up.
//   - That holds after Restore from any prefix of the records, too.
//   - A heartbeat that changes nothing costs O(1), and one that only raises the member's epoch writes nothing.
//
// A Group is not safe for concurrent use. It keeps the slices that it is given,
// and never changes those that it hands out.
package modern

import (
	"time"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/assignor"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
)

// Kind is a group's type, which is also its protocol type.
type Kind string

// The kinds.
const (
	Consumer Kind = "consumer"
	Share    Kind = "share"
)

// The states that a consumer group has besides Empty and Stable.
const (
	Assigning   classic.State = "Assigning"   // the targets are behind the group's epoch
	Reconciling classic.State = "Reconciling" // a member has not reached its target
)

// firstEpoch is that of a group which has had no member.
const firstEpoch = 1

// Catalog tells which topics exist.
type Catalog interface {
	// Version rises when a topic comes, goes or grows. It is 0 until the topics are known.
	Version() uint64
	Topic(name string) (topic assignor.Topic, exists bool)
	Name(kafka.TopicID) (name string, exists bool)
}

// Rules are what all groups of a broker have in common.
type Rules struct {
	// Classic has the rules for classic members, and the bound on a group's Bytes.
	Classic                       *classic.Rules
	MaxConsumers, MaxShareMembers int
	// Assignors are keys of [assignor.ForConsumers]. The first is the default.
	Assignors []string
	// Upgrade and Downgrade let a group with members leave the classic protocol, and return to it.
	Upgrade, Downgrade bool

	Catalog  Catalog
	Settings func(group string) config.Group
	// Room returns how many more bytes the broker has for members.
	Room func() int
	// StateRoom is the same for what outlasts them.
	StateRoom func() int
}

// Group is the members of one group and where they stand.
type Group struct {
	rules *Rules
	id    string
	kind  Kind

	epoch, targetEpoch int32
	since              time.Time // when the epoch began
	cause              string    // of the first epoch that has no targets yet
	assignedAt         time.Time

	members     map[string]*member
	instances   map[string]*member // the static members, by instance id
	offers      map[string]int     // how many classic members offer each protocol
	classics    int
	memberBytes int
	wake        time.Time // no later than any member's deadline

	interests interests
	holders   holders
	mostHeld  int // what holders has room for
	states    shareStates

	output Output
}

// Output is the work that calls have left for the driver.
type Output struct {
	// Records are to be stored in this order, and none may be left out.
	Records     []Record
	Transitions []classic.Transition
}

// Record is a key with its value, or with nil for a tombstone.
type Record struct {
	Key   coordrecord.ModernKey
	Value coordrecord.ModernValue
}

// New returns an empty group, which is stored when a member joins.
func New(rules *Rules, now time.Time, id string, kind Kind) *Group {
	g := &Group{
		rules: rules, id: id, kind: kind, epoch: firstEpoch, targetEpoch: firstEpoch, since: now,
		members: map[string]*member{}, instances: map[string]*member{}, offers: map[string]int{},
		interests: newInterests(),
	}
	if kind == Consumer {
		g.holders = holders{}
	}
	return g
}

// TakeOutput returns the work that is due, and forgets it.
func (g *Group) TakeOutput() Output {
	output := g.output
	g.output = Output{}
	return output
}

// Kind returns the group's kind.
func (g *Group) Kind() Kind { return g.kind }

// ProtocolType returns the same as text.
func (g *Group) ProtocolType() string { return string(g.kind) }

// Size returns the number of members.
func (g *Group) Size() int { return len(g.members) }

// Vacant reports whether the group has no member, and no share coordinator has anything of it.
func (g *Group) Vacant() bool { return len(g.members) == 0 && g.states.none() }

// Since returns when the group last changed. For an empty one, that is when it lost its last member.
func (g *Group) Since() time.Time { return g.since }

// Bytes estimates the memory that members hold.
func (g *Group) Bytes() int { return g.memberBytes + g.interests.bytes() }

// StateBytes estimates the memory that it keeps without members.
func (g *Group) StateBytes() int { return len(g.states.topics) * stateBytes }

// room returns by how much Bytes may grow.
func (g *Group) room() int { return max(0, min(g.rules.Room(), g.rules.Classic.MaxBytes-g.Bytes())) }

// State returns the group's phase. It looks at every member.
func (g *Group) State() classic.State {
	switch {
	case len(g.members) == 0:
		return classic.Empty
	case g.kind == Share:
		return classic.Stable
	case g.epoch > g.targetEpoch:
		return Assigning
	}
	for _, m := range g.members {
		if !g.reconciled(m) {
			return Reconciling
		}
	}
	return classic.Stable
}

func (g *Group) pace() config.Pace {
	settings := g.rules.Settings(g.id)
	if g.kind == Share {
		return settings.Share
	}
	return settings.Consumer
}

// raiseEpoch comes before the records of the change, so that no change is ever stored without it.
func (g *Group) raiseEpoch(now time.Time, cause string) {
	if g.epoch == g.targetEpoch || len(g.members) == 0 {
		g.cause = cause
	}
	g.epoch++
	g.since = now
	g.saveEpoch()
}

func (g *Group) report(state classic.State, cause string) {
	g.output.Transitions = append(g.output.Transitions,
		classic.Transition{State: state, Generation: g.epoch, Members: len(g.members), Cause: cause})
}
