package segment

import (
	"fmt"

	"github.com/millrace-broker/millrace/segment/batch"
)

// No checksum covers a batch's offset, and a gap proves nothing, as any log may once have been compacted. But where there
// was no gap, a wrong offset makes the batch overlap a neighbour. These checks look for that, so they pass every real gap.

// checkFollows makes sure that the batch at position has no offset below next.
func (w *walker) checkFollows(b batch.Batch, position, next int64) error {
	if err := CheckOrder(b, next); err != nil {
		return &DamageError{Path: w.segment.Path(), Position: position, Cause: err}
	}
	return nil
}

// checkPrecedes makes sure that the batch at position ends before whatever follows it begins.
func (w *walker) checkPrecedes(position int64) error {
	b, err := w.header(position)
	if err != nil {
		return err
	}
	last, end, limit := b.LastOffset(), position+int64(b.Size()), w.segment.End()
	if h := w.segment.holeAt(end); h != nil {
		limit = h.From
	} else if end < w.size {
		if following, err := w.header(end); err == nil { // The read that starts at a bad header reports it.
			limit = min(limit, following.BaseOffset())
		}
	}
	if last >= limit {
		cause := fmt.Errorf("%w: it ends at offset %d, but what follows begins at %d", batch.ErrCorrupt, last, limit)
		return &DamageError{Path: w.segment.Path(), Position: position, Cause: cause}
	}
	return nil
}

// first returns the header at position, where a read at offset starts.
func (w *walker) first(position, offset int64) (batch.Batch, error) {
	b, err := w.header(position)
	if err != nil {
		return nil, err
	}
	if b.BaseOffset() < w.segment.base || b.LastOffset() < offset {
		return nil, w.checkFollows(b, position, max(offset, w.segment.base))
	}
	if b.BaseOffset() <= offset {
		return b, nil
	}
	if err := w.checkPrecedes(position); err != nil {
		return nil, err
	}
	return w.header(position)
}

// checkFirst is first for a reader that asks for the start of a batch, as a replica does.
func (w *walker) checkFirst(position, offset int64) error {
	b, err := w.first(position, offset)
	if err == nil && b.BaseOffset() < offset {
		_, err = w.locate(offset) // That compares it with the batch before it.
	}
	return err
}

// checkLast is checkPrecedes for the last batch in [start, end), where a reader has no neighbour to compare it with.
func (w *walker) checkLast(start, end int64, whole extent) error {
	position := max(start, whole.lastBatch)
	if end < whole.size {
		entry, err := w.segment.offsets.Before(end - 1)
		if err != nil {
			return err
		}
		position = start
		if start < entry.Position && entry.Position < end && w.check(entry) == nil {
			position = entry.Position
		}
	}
	for {
		b, err := w.header(position)
		if err != nil {
			return nil //nolint:nilerr // What lies before a bad header is served, and no reader gets past it.
		}
		if position+int64(b.Size()) >= end {
			return w.checkPrecedes(position)
		}
		position += int64(b.Size())
	}
}

// LastPosition returns where the last batch begins, or 0 if there is none.
func (s *Segment) LastPosition() int64 { return s.snapshot().lastBatch }
