package engine

// Replica is a Log as a broker sees it: one of several copies, with leader epochs, a high
// watermark that somebody else decides, and producers that a coordinator vouches for.
type Replica struct{ *Log }

// Replica returns the broker's view of the log.
func (l *Log) Replica() Replica { return Replica{l} }

// Incomplete reports whether the log lacks records that other replicas may have: a repair
// has cut them, or start-up found signs that files were removed.
func (l Replica) Incomplete() bool { return l.incomplete }
