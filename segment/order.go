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
		return w.damage(position, err)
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
		return w.damage(position, fmt.Errorf("%w: it ends at offset %d, but what follows begins at %d", batch.ErrCorrupt, last, limit))
	}
	return nil
}

// checkStraddles makes sure that the batch at position, which begins below offset, holds it and follows the one before.
func (w *walker) checkStraddles(b batch.Batch, position, offset int64) error {
	if b.BaseOffset() < w.segment.base || b.LastOffset() < offset {
		return w.checkFollows(b, position, offset)
	}
	_, err := w.locate(offset)
	return err
}

// LastPosition returns where the last batch begins, or 0 if there is none.
func (s *Segment) LastPosition() int64 { return s.snapshot().lastBatch }
