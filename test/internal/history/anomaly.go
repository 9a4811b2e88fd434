package history

import "fmt"

// Kind is a way of breaking a promise.
type Kind string

// The kinds of anomaly.
const (
	Lost            Kind = "lost record"
	Duplicated      Kind = "duplicated record"
	Reordered       Kind = "reordered records"
	Conflict        Kind = "one offset with two values"
	Phantom         Kind = "record that nobody wrote there"
	Skipped         Kind = "record that a consumer was not given"
	AbortedRead     Kind = "aborted record read as committed"
	PartialRead     Kind = "part of a transaction read as committed"
	Resurrected     Kind = "deleted key that is back"
	Stuck           Kind = "stuck read_committed"
	Inherited       Kind = "offset inherited from an earlier topic"
	CommitMovedBack Kind = "committed offset moved back"
	TwoOwners       Kind = "partition with two owners"
	Abandoned       Kind = "record that a share group gave up early"
	Returned        Kind = "finished record delivered again"
	Diverged        Kind = "diverged replicas"
	NoRecovery      Kind = "no recovery"
)

// Anomaly is one broken promise.
type Anomaly struct {
	Kind   Kind
	Detail string
}

func (a Anomaly) String() string { return fmt.Sprintf("%s: %s", a.Kind, a.Detail) }
