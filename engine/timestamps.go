package engine

import (
	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// TimedOffset is a record found by its timestamp.
type TimedOffset struct {
	Offset, TimestampMs int64
	LeaderEpoch         int32
}

// OffsetForTime returns the first record whose timestamp is at least ms, if
// there is one. It looks as far as the end of the log.
func (l *Log) OffsetForTime(ms int64) (TimedOffset, bool, error) {
	return l.findTime(func(segments.List, int64) (int64, error) { return ms, nil })
}

// MaxTimestamp returns the first record that has the log's largest timestamp, if any has one.
func (l *Log) MaxTimestamp() (TimedOffset, bool, error) { return l.findTime(largestTimestamp) }

func largestTimestamp(list segments.List, start int64) (int64, error) {
	var largest int64
	for _, s := range list[1:] {
		largest = max(largest, s.Newest().TimestampMs)
	}
	first := list[0].Newest()
	if first.Offset >= start || first.TimestampMs <= largest {
		return max(largest, first.TimestampMs), nil
	}
	// The first segment's newest record has been deleted; the runner-up takes a scan.
	for b, err := range list[0].Batches(start) {
		if err != nil {
			return 0, err
		}
		largest = max(largest, b.MaxTimestamp())
	}
	return largest, nil
}

func (l *Log) findTime(choose func(segments.List, int64) (int64, error)) (found TimedOffset, ok bool, err error) {
	err = l.reading(func(list segments.List, bounds Bounds) (*segment.Segment, error) {
		list = list.From(bounds.Start)
		ms, err := choose(list, bounds.Start)
		if err != nil {
			return list[0], err
		}
		for _, s := range list {
			if s.Newest().TimestampMs < ms {
				continue
			}
			var r batch.Record
			r, found.LeaderEpoch, ok, err = s.FindTime(ms, bounds.Start, l.dir.engine.opts.MaxDecompressedBytes)
			if found.Offset, found.TimestampMs = r.Offset, r.Timestamp; ok || err != nil {
				return s, err
			}
		}
		return nil, nil
	})
	return found, ok, err
}
