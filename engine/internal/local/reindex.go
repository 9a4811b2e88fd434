package local

import (
	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// RebuildAborts replaces a segment's index of aborted transactions by a replay from the last
// sound snapshot before it. The caller has the log to itself, but for readers.
func (l Log) RebuildAborts(s *segment.Segment) error {
	state, err := l.Producers.Snapshots.StateAt(s.Base())
	if err != nil {
		return err
	}
	var entries []index.AbortEntry
	err = l.Segments.List().Scan(s.Base(), s.End(), func(b batch.Batch) error {
		if txn, ended := state.Apply(b); ended && txn.Aborted {
			entries = append(entries, txn.AbortEntry)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return l.Segments.WithoutReaders(func() error {
		if len(entries) == 0 {
			l.Segments.RemoveAbortFlag(s)
		}
		defer l.Segments.AddAbortFlag(s)
		return s.ReplaceAborts(entries)
	})
}
