package segment

import (
	"errors"
	"fmt"
	"math"

	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Append writes runs of whole batches, whose offsets rise from End, with one
// system call. An index entry is made every indexInterval bytes. After an error
// for which [vfs.IsFull] holds, the segment is as it was.
func (s *Segment) Append(runs [][]byte, indexInterval int64) error {
	f, err := s.log.Pin()
	if err != nil {
		return s.removed(err)
	}
	defer s.log.Unpin()
	if err := f.WriteVAt(runs, s.size); err != nil {
		// No reader knows of these bytes, so mappings need no care.
		if undo := f.Truncate(s.size); undo != nil {
			return fmt.Errorf("take back a failed write (%s): %s", err.Error(), undo.Error())
		}
		s.reservedTo = s.size
		return err
	}
	grown := s.extent
	for _, run := range runs {
		for len(run) > 0 {
			b := batch.Batch(run)
			s.track(&grown, b, indexInterval)
			run = run[b.Size():]
		}
	}
	s.mu.Lock()
	s.rememberLocked(mark{offset: s.end, position: s.size})
	s.extent = grown
	s.mu.Unlock()
	return s.writeDueIndexes()
}

// track extends e by the batch that follows it, and indexes that batch if one is due.
func (s *Segment) track(e *extent, b batch.Batch, indexInterval int64) {
	position := e.size
	e.grow(b)
	if position == 0 {
		s.firstMs = b.MaxTimestamp()
	}
	if s.entryDue(b, position, s.indexedAt, indexInterval) {
		s.offsets.Add(index.OffsetEntry{Offset: e.end - 1, Position: position})
		s.times.Add(e.newest)
		s.indexedAt = position
	}
}

// entryDue reports whether the batch at position gets an index entry, given where the last one is. None does where a
// segment outruns its indexes, as some from before Kafka 1.1 do. The excess is found by scanning.
func (s *Segment) entryDue(b batch.Batch, position, indexedAt, indexInterval int64) bool {
	return position-indexedAt > indexInterval && b.LastOffset()-s.base <= MaxSpan && position <= MaxSpan
}

func (e *extent) grow(b batch.Batch) {
	e.lastBatch = e.size
	e.size += int64(b.Size())
	e.end = b.LastOffset() + 1
	// A batch that compaction has emptied has no record for a time to lead to, and Kafka's tools report an entry for it.
	if ms := b.MaxTimestamp(); ms > e.newest.TimestampMs && b.Count() != 0 {
		e.newest = index.TimeEntry{TimestampMs: ms, Offset: e.end - 1}
	}
}

// writeDueIndexes leaves entries in memory while there is no room or no descriptor for them.
func (s *Segment) writeDueIndexes() error {
	var err error
	if s.offsets.Due() {
		err = errors.Join(s.offsets.Write(), s.times.Write())
	}
	if err == nil && s.aborts.Due() {
		err = s.aborts.Write()
	}
	if err == nil || vfs.IsFull(err) || vfs.IsExhausted(err) {
		return nil
	}
	return err
}

// AddAbort records an aborted transaction whose marker is in this segment.
func (s *Segment) AddAbort(e index.AbortEntry) {
	s.aborts.Add(e)
	s.hasAborts.Store(true)
}

// IndexesFull reports whether an index has reached maxBytes. The time index keeps a slot for Seal.
func (s *Segment) IndexesFull(maxBytes int64) bool {
	return int64(s.offsets.Len()+1)*index.OffsetEntrySize > maxBytes ||
		int64(s.times.Len()+2)*index.TimeEntrySize > maxBytes
}

// IndexSize returns the size of the larger of the offset and time indexes.
func (s *Segment) IndexSize() int64 {
	return int64(max(s.offsets.Len()*index.OffsetEntrySize, s.times.Len()*index.TimeEntrySize))
}

// FirstTimestamp returns the largest timestamp of the first batch, or batch.NoTimestamp.
func (s *Segment) FirstTimestamp() (int64, error) {
	if s.size == 0 {
		return batch.NoTimestamp, nil
	}
	if s.firstMs != math.MinInt64 {
		return s.firstMs, nil
	}
	err := s.walk(s.size, func(w *walker) error {
		b, err := w.header(0)
		if err == nil {
			s.firstMs = b.MaxTimestamp()
		}
		return err
	})
	return s.firstMs, err
}

// Seal brings the files to the state in which Kafka leaves them on a roll or a
// clean stop. The segment can still be appended to afterwards.
func (s *Segment) Seal() error {
	s.leaveWindow()
	if err := s.Unreserve(); err != nil {
		return err
	}
	return errors.Join(s.sealSparseIndexes(), s.aborts.Seal())
}

func (s *Segment) sealSparseIndexes() error {
	if s.newest.Offset-s.base <= MaxSpan {
		s.times.Add(s.newest)
	}
	return errors.Join(s.offsets.Seal(), s.times.Seal())
}
