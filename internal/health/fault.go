// Package health is the list of what is wrong with a broker's logs and directories, and the tagged fields of
// DescribeLogDirs in which commands ask for it. Apache Kafka skips those fields.
package health

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// Kind is a kind of fault. Its text is a metric's label, and appears in JSON.
type Kind string

// The faults of a directory.
const (
	DirOffline Kind = "directory-offline"
	Stalled    Kind = "stalled"
	DiskFull   Kind = "disk-full"
)

// The faults of one replica.
const (
	Abandoned   Kind = "abandoned"   // An error left its log half changed.
	SetAside    Kind = "set-aside"   // Its log was too damaged to load.
	Offline     Kind = "offline"     // It has refused its role for another reason, such as a missing log.
	Damaged     Kind = "damaged"     // A stretch of its log cannot be read.
	Incomplete  Kind = "incomplete"  // Its log has lost records from the start or the middle.
	Short       Kind = "short"       // Its log has lost committed records from the end.
	Stuck       Kind = "stuck"       // As a follower, it fails again and again at one offset.
	Unscrubbed  Kind = "unscrubbed"  // A segment of its log could not be checked.
	Uncleanable Kind = "uncleanable" // Its last compaction failed.
)

// Kinds has every kind, the worst first.
var Kinds = []Kind{
	DirOffline, Stalled, DiskFull, Abandoned, SetAside, Offline, Damaged, Incomplete, Short, Stuck, Unscrubbed, Uncleanable,
}

// ReplaceDisk is the next step for a directory that is offline, on any kind of broker.
const ReplaceDisk = "repair or replace the disk, and restart the broker"

// Fault is one thing that is wrong with a log directory or a replica.
type Fault struct {
	Kind Kind `json:"kind"`
	// Dir is the log directory. It is empty for a replica without a log.
	Dir string `json:"directory,omitempty"`
	// Partition is nil if the fault is the whole directory's.
	*kafka.Partition
	// Offsets is nil if they are not known.
	Offsets *kafka.Span `json:"offsets,omitempty"`
	Cause   string      `json:"cause"`
	// Next is what the operator should do. Only a broker fills it in, as it depends on the other replicas.
	Next string `json:"next"`
}

// String says where the fault is and what caused it, on one line.
func (f Fault) String() string {
	place := f.Dir
	if f.Partition != nil {
		place = f.Partition.String()
	}
	if f.Partition != nil && f.Dir != "" {
		place += " in " + f.Dir
	}
	if f.Offsets != nil {
		place += ", " + f.Offsets.String()
	}
	return fmt.Sprintf("%s: %s: %s", place, f.Kind, f.Cause)
}

// compare puts the worst kind first, and then goes by place.
func compare(a, b Fault) int {
	return cmp.Or(
		cmp.Compare(slices.Index(Kinds, a.Kind), slices.Index(Kinds, b.Kind)),
		orZero(a.Partition).Compare(orZero(b.Partition)),
		cmp.Compare(a.Dir, b.Dir),
		cmp.Compare(orZero(a.Offsets).First, orZero(b.Offsets).First),
	)
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
