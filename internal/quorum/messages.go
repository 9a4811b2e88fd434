package quorum

import "errors"

// This file holds what nodes tell each other. Each message is JSON, and a field that is not known is passed over.

// Purpose is what a connection is for.
type Purpose string

// The purposes.
const (
	ForStore    Purpose = "store"    // etcd's client protocol follows
	ForCall     Purpose = "call"     // a Call and its Answer
	ForPresence Purpose = "presence" // a Hello, and then a Report and a Hello in turn
)

// Welcome answers a greeting.
type Welcome struct {
	Refusal string `json:"refusal,omitempty"`
	Lineage
}

// Lineage says which quorum a voter keeps to.
type Lineage struct {
	// Quorum is its id. Each founding makes a new one.
	Quorum string `json:"quorum,omitempty"`
	// Replaced has the ids of those from which it was recovered.
	Replaced []string `json:"replaced,omitempty"`
}

// Hello is what a node says of itself.
type Hello struct {
	Node int32 `json:"node"`
	// Life tells this process from all others.
	Life   string `json:"life"`
	Quorum string `json:"quorum,omitempty"`
	// A node that may vote has an Address, and a Ticket for its raft connections.
	Address string `json:"address,omitempty"`
	Ticket  Ticket `json:"ticket,omitempty"`
	// Running says that its etcd runs.
	Running bool `json:"running,omitempty"`
}

// State is where a voter stands.
type State string

// The states. A voter tells those up to Leader itself.
const (
	Empty      State = "empty"      // has no copy, and waits to found or to join
	Outside    State = "outside"    // waits for `millrace quorum add`
	Starting   State = "starting"   // opens its copy, founds or joins
	Learner    State = "learner"    // catches up, and does not vote yet
	Leaderless State = "leaderless" // knows of no leader
	Follower   State = "follower"
	Leader     State = "leader"

	Unreachable State = "unreachable"
	Awaited     State = "awaited" // has been added, and has not come
)

// Votes reports whether a voter in this state takes part in a working quorum.
func (s State) Votes() bool { return s == Follower || s == Leader }

// Member is a voter as etcd lists it.
type Member struct {
	Node    int32  `json:"node"`
	Address string `json:"address"`
	Learner bool   `json:"learner,omitempty"`
}

// Report is what a voter says of itself.
type Report struct {
	Node    int32  `json:"node"`
	Life    string `json:"life"`
	Address string `json:"address"`
	State   State  `json:"state"`
	// Waiting says what keeps it from voting.
	Waiting string `json:"waiting,omitempty"`
	// Refusal comes alone, and ends a presence.
	Refusal string `json:"refusal,omitempty"`
	Lineage

	// Of one that is Empty: the voters that its settings list, and what it would bring to a founding.
	Listed  []int32 `json:"listed,omitempty"`
	Seed    *Rank   `json:"seed,omitempty"`
	HasLogs bool    `json:"hasLogs,omitempty"`

	// Of one whose etcd runs. Roster has the nodes that may vote.
	Members []Member `json:"members,omitempty"`
	Roster  []int32  `json:"roster,omitempty"`
	Term    uint64   `json:"term,omitempty"`
	Applied uint64   `json:"applied,omitempty"`
	Bytes   int64    `json:"bytes,omitempty"`
}

// Verb is what a call asks for.
type Verb string

// The verbs. Only the leader takes those from Join on.
const (
	Describe Verb = "describe"
	Seek     Verb = "seek"  // does Life have a presence?
	Probe    Verb = "probe" // is the broker whose process is Life dead?
	Join     Verb = "join"  // make Node a learner at Address, in place of whatever it was
	Add      Verb = "add"   // put Node on the roster
	Remove   Verb = "remove"
)

// Call is one request to a voter.
type Call struct {
	Verb    Verb   `json:"verb"`
	Node    int32  `json:"node,omitempty"`
	Address string `json:"address,omitempty"`
	Life    string `json:"life,omitempty"`
}

// Answer is the reply to a [Call].
type Answer struct {
	Refusal *RefusalError `json:"refusal,omitempty"`
	// Report is the voter's own, after the call.
	Report Report `json:"report"`
	// Yes answers Seek and Probe.
	Yes bool `json:"yes,omitempty"`
}

// RefusalError is a voter's reason not to do what it was asked.
type RefusalError struct {
	Reason string `json:"reason"`
	// Final means that it is of no use to ask again, until an operator has acted.
	Final bool `json:"final,omitempty"`
}

func (r *RefusalError) Error() string { return r.Reason }

// IsFinal reports whether err is a final [RefusalError].
func IsFinal(err error) bool {
	refusal, refused := errors.AsType[*RefusalError](err)
	return refused && refusal.Final
}
