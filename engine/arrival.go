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
func (l *Log) Arrival(offset int64) Arrival {
	l.layout.RLock()
	defer l.layout.RUnlock()
	segments := l.segmentList()
	segments = segments[holding(segments, offset):]
	i := slices.IndexFunc(segments, func(s *segment.Segment) bool { return s.Size() > 0 && s.End() > offset })
	if i < 0 {
		return Arrival{}
	}
	arrival := Arrival{StartsSegment: offset <= segments[i].Base()}
	if modified, err := segments[i].ModTime(); err == nil { // Otherwise the copy keeps them longer.
		arrival.Age = max(time.Since(modified), 0)
	}
	return arrival
}

// olderThan reports whether a segment's records are above an age, by their timestamps and by their arrival.
func olderThan(s *segment.Segment, age time.Duration, now time.Time) (bool, error) {
	if ms := s.Newest().TimestampMs; ms >= 0 && now.UnixMilli()-ms <= age.Milliseconds() {
		return false, nil
	}
	arrived, err := s.ModTime()
	return err == nil && now.Sub(arrived) > age, err
}
