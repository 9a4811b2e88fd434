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
	Diverged        Kind = "diverged replicas"
	NoRecovery      Kind = "no recovery"
)

// Anomaly is one broken promise.
type Anomaly struct {
	Kind   Kind
	Detail string
	// Limit is the known limit of the protocol that allows the anomaly, with its cause in this run. It is empty for a bug.
	Limit string
}

func (a Anomaly) String() string {
	if a.Limit == "" {
		return fmt.Sprintf("%s: %s", a.Kind, a.Detail)
	}
	return fmt.Sprintf("%s: %s; allowed, because %s", a.Kind, a.Detail, a.Limit)
}

// forgotten returns the limit that excuses a record having once been at one of offsets, if there is one.
func (c *checker) forgotten(p Partition, offsets ...int64) string {
	for _, f := range c.Forgotten {
		for _, offset := range offsets {
			if f.Partition == p && f.From <= offset && offset < f.To {
				return fmt.Sprintf("broker %d, the last in sync, lost its unsynced offsets %d to %d", f.Broker, f.From, f.To-1)
			}
		}
	}
	return ""
}
