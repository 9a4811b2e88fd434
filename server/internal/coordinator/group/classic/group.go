// Package classic is the rebalance protocol of one group, as a state machine
// without I/O, goroutines or a clock.
//
//	Empty -> PreparingRebalance -> CompletingRebalance -> Stable
//	  ^-------'      ^----------------------'---------------'
//
// After each call its driver takes the Output, and arranges to call Expire at NextDeadline.
//
// Invariants:
//   - Every reply function is called exactly once, and every wait has a deadline,
//     given that the driver bounds each Save.
//   - An assignment, or the new id of a static member in a stable group, is handed
//     out only after it has been saved. That is all that survives the coordinator.
//   - Some protocol is offered by every member.
//   - A request costs O(log members), except those that end a phase or save the group.
//
// A Group is not safe for concurrent use. It keeps the slices that it is given,
// and never changes those that it hands out.
package classic

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/coordrecord"
)

// State is a group's phase, by the name that clients see.
type State string

// The phases. Dead describes a group that does not exist; no Group is in it.
const (
	Empty      State = "Empty"
	Preparing  State = "PreparingRebalance"  // waiting for members to join
	Completing State = "CompletingRebalance" // waiting for the leader's assignment
	Stable     State = "Stable"
	Dead       State = "Dead"
)

// Rules are what all groups of a broker have in common.
type Rules struct {
	MinSession, MaxSession time.Duration
	// InitialDelay is how long an empty group waits for more members after each new one.
	InitialDelay time.Duration
	MaxMembers   int
	// MaxBytes bounds the Bytes that joins may bring a group to.
	MaxBytes int
	// UniqueSuffix makes member ids differ.
	UniqueSuffix func() string
}

// Group is the members of one group and where they stand.
type Group struct {
	rules *Rules

	state        State
	since        time.Time // when the state was entered; zero if a record did not say
	generation   int32
	protocolType string
	protocol     string
	leader       *member // nil once it has left, until the next generation

	members   map[string]*member
	instances map[string]*member // the static members, by instance id
	invited   map[string]*member // have been told an id, and have yet to join with it
	offers    map[string]int     // how many members offer each protocol
	sessions  sessions
	admitted  uint64 // members so far, which gives each its seniority
	bytes     int

	joined   int       // members whose join is parked
	unsynced int       // members that have not asked for this generation's assignment
	deadline time.Time // of the joins or the syncs; zero if neither is awaited
	// gatherUntil is set during the first rebalance after Empty, whose deadline new members push back as far as this.
	gatherUntil time.Time
	assigning   bool // the leader's assignment is being saved

	output Output
}

// Output is the work that calls have left for the driver.
type Output struct {
	Saves       []Save
	Transitions []Transition
}

// Save asks for a record to be stored, after any earlier one. Done is a call into the group like any other.
type Save struct {
	Record coordrecord.Group
	Done   func(now time.Time, err error)
}

// Transition is a change of state, for the broker's log.
type Transition struct {
	State      State
	Generation int32
	Members    int
	Cause      string
}

// Caller is who a request claims to come from.
type Caller struct {
	MemberID   string
	InstanceID *string // nil unless the member is static
}

// New returns an empty group.
func New(rules *Rules, now time.Time) *Group { return &Group{rules: rules, state: Empty, since: now} }

// TakeOutput returns the work that is due, and forgets it.
func (g *Group) TakeOutput() Output {
	output := g.output
	g.output = Output{}
	return output
}

// State returns the group's phase.
func (g *Group) State() State { return g.state }

// Since returns when the group entered its state, or the zero time if that is unknown.
func (g *Group) Since() time.Time { return g.since }

// ProtocolType returns what kind of members the group has or last had; "" if it never had any.
func (g *Group) ProtocolType() string { return g.protocolType }

// Vacant reports whether the group has no member and expects none.
func (g *Group) Vacant() bool { return g.state == Empty && len(g.invited) == 0 }

// Bytes estimates the memory that members hold.
func (g *Group) Bytes() int { return g.bytes }

func (g *Group) enter(now time.Time, state State, cause string) {
	g.state, g.since = state, now
	g.output.Transitions = append(g.output.Transitions, Transition{state, g.generation, len(g.members), cause})
}

// find returns the member that a caller is.
func (g *Group) find(caller Caller) (*member, error) {
	m := g.members[caller.MemberID]
	if caller.InstanceID != nil {
		holder := g.instances[*caller.InstanceID]
		if holder != nil && holder != m {
			return nil, kerr.FencedInstanceID
		}
		m = holder
	}
	if m == nil {
		return nil, kerr.UnknownMemberID
	}
	return m, nil
}

// current returns the member that a caller is, if it knows the generation.
func (g *Group) current(caller Caller, generation int32) (*member, error) {
	m, err := g.find(caller)
	if err == nil && generation != g.generation {
		return nil, kerr.IllegalGeneration
	}
	return m, err
}

func (g *Group) bySeniority() []*member {
	return slices.SortedFunc(maps.Values(g.members), func(a, b *member) int { return cmp.Compare(a.seniority, b.seniority) })
}
