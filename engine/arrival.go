package engine

import (
	"slices"
	"time"

	"github.com/millrace-broker/millrace/segment"
)

// A producer chooses its records' timestamps, so they may be older than the records. The time of a segment's
// file says when its newest record reached the cluster: compaction, repair and copying all preserve it.

// UnknownAge is the Age of records whose source does not tell it.
const UnknownAge time.Duration = -1

// Arrival says when records reached the cluster.
type Arrival struct {
	// Age is the least time that has passed since. Unlike a date, it means the same by every broker's clock.
	Age time.Duration
	// StartsSegment means that the records before them have an age of their own.
	StartsSegment bool
}

// Arrival describes what a Read at offset has just returned.
func (l Replica) Arrival(offset int64) Arrival {
	l.local.Segments.BeginRead()
	defer l.local.Segments.EndRead()
	list := l.list()
	list = list.From(offset)
	i := slices.IndexFunc(list, func(s *segment.Segment) bool { return s.Size() > 0 && s.End() > offset })
	if i < 0 {
		return Arrival{}
	}
	arrival := Arrival{StartsSegment: offset <= list[i].Base()}
	if modified, err := list[i].ModTime(); err == nil { // Otherwise the copy keeps them longer.
		arrival.Age = max(time.Since(modified), 0)
	}
	return arrival
}
