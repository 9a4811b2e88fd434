package segment

import (
	"errors"

	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Reindex durably replaces the offset and time indexes by ones made from the batches outside the holes.
// If one of those is at fault it changes nothing, and does not read them all again until SetHoles.
func (s *Segment) Reindex(indexInterval int64) (rebuilt bool, err error) {
	if s.unindexable {
		return false, nil
	}
	draft := New(s.cache, "", s.base, "") // Its entries stay in memory.
	err = s.walk(s.size, func(w *walker) error {
		return w.scan(0, s.end, true, func(position int64, b batch.Batch) bool {
			draft.size = position
			draft.track(&draft.extent, b, indexInterval)
			return true
		})
	})
	if err != nil {
		_, s.unindexable = errors.AsType[*DamageError](err)
		return false, err
	}
	if len(s.holes) == 0 || draft.newest.TimestampMs > s.newest.TimestampMs {
		s.mu.Lock()
		s.newest = draft.newest
		s.mu.Unlock()
	}
	if s.newest.Offset-s.base <= MaxSpan {
		draft.times.Add(s.newest)
	}
	s.version.Add(1)
	s.indexedAt = draft.indexedAt
	return true, errors.Join(s.offsets.Replace(draft.offsets), s.times.Replace(draft.times))
}

// ReplaceAborts durably replaces the index of aborted transactions.
func (s *Segment) ReplaceAborts(entries []index.AbortEntry) error {
	s.version.Add(1)
	s.hasAborts.Store(len(entries) > 0)
	return s.aborts.Replace(entries)
}

// IndexBytes returns, by suffix, the sizes of the indexes of a segment that is no longer appended to.
func (s *Segment) IndexBytes() map[string]int64 {
	return map[string]int64{
		OffsetIndexSuffix: int64(s.offsets.Len()) * index.OffsetEntrySize,
		TimeIndexSuffix:   int64(s.times.Len()) * index.TimeEntrySize,
		AbortIndexSuffix:  int64(s.aborts.Len()) * index.AbortEntrySize,
	}
}
