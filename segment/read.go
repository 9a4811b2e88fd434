package segment

import (
	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Query selects the batches that reach Offset and lie wholly below Limit.
type Query struct {
	Offset, Limit int64
	MaxBytes      int64
	// AtLeastOne returns a first batch that is above MaxBytes whole, instead of nothing.
	AtLeastOne bool
	// CheckEnds has the offsets of the first and last batches checked even if that takes further reads.
	CheckEnds bool
}

// Read fills an empty Range and reports whether MaxBytes or a hole left something out.
func (s *Segment) Read(q Query, into *Range) (clipped bool, err error) {
	hole := s.firstHole(func(h Hole) bool { return q.Offset < h.To && h.From < q.Limit })
	if hole != nil {
		if hole.From <= max(q.Offset, s.base) {
			return false, s.holeError(hole)
		}
		q.Limit = hole.From
	}
	clipped, err = s.read(q, into)
	if err != nil {
		return false, unreadable(s.log, err)
	}
	return clipped || hole != nil, nil
}

func (s *Segment) read(q Query, into *Range) (clipped bool, err error) {
	s.mu.Lock()
	e := s.extent
	start, stop := s.knownPositionLocked(q.Offset), s.knownPositionLocked(q.Limit)
	s.mu.Unlock()
	if q.Offset >= e.end || start == stop && start >= 0 {
		return false, nil
	}
	from := index.OffsetEntry{Position: start}
	if start < 0 {
		// Entries for batches that were appended since the snapshot lie above this offset.
		if from, err = s.offsets.Floor(q.Offset); err != nil {
			return false, err
		}
	}
	f, err := s.log.Pin()
	if err != nil {
		return false, err
	}
	*into = Range{log: s.log, file: f, mapping: s.mappingAt(from.Position, e.size)}
	w := walker{segment: s, file: f, size: e.size, mapped: into.mapping.View()}
	err = vfs.Guard(func() (err error) {
		if start < 0 {
			if start, err = w.seek(from, q.Offset); err != nil {
				return err
			}
		}
		if stop < 0 {
			if stop, err = w.locate(q.Limit); err != nil {
				return err
			}
			s.remember(mark{offset: q.Limit, position: stop})
		}
		into.start = start
		if into.end, err = w.clip(q, start, stop); err != nil || !q.CheckEnds || into.end <= start {
			return err
		}
		if err := w.checkFirst(start, q.Offset); err != nil {
			return err
		}
		return w.checkLast(start, into.end, e)
	})
	w.release()
	clipped = into.end < stop
	if !clipped && q.Limit > e.end {
		s.leaveWindow()
	}
	switch {
	case err != nil || into.end <= into.start:
		into.Release()
	case into.mapping != nil && !into.mapping.Covers(into.start, into.end):
		into.mapping.Release()
		into.mapping = nil
	}
	return clipped, err
}

// clip returns where a read of [start, stop) ends under the query's byte limit.
func (w *walker) clip(q Query, start, stop int64) (int64, error) {
	if stop-start <= q.MaxBytes || stop <= start {
		return stop, nil
	}
	first, err := w.first(start, q.Offset)
	if err != nil {
		return 0, err
	}
	next := mark{offset: first.LastOffset() + 1, position: start + int64(first.Size())}
	if int64(first.Size()) > q.MaxBytes && !q.AtLeastOne {
		return start, nil
	}
	if next, err = w.lastBoundary(next, start+q.MaxBytes); err == nil {
		w.segment.remember(next) // The reader comes back for it.
	}
	return next.position, err
}

// Up to walkedBytes, reading headers is cheaper than asking the index.
const walkedBytes = 4 << 10

// lastBoundary returns the last place up to limit at which a batch starts,
// given one such. A part of a batch would only be thrown away and sent again.
func (w *walker) lastBoundary(at mark, limit int64) (mark, error) {
	if limit-at.position > walkedBytes {
		entry, err := w.segment.offsets.Before(limit)
		if err != nil {
			return at, err
		}
		if entry.Position > at.position && w.check(entry) == nil {
			if b, err := w.header(entry.Position); err == nil {
				at = mark{offset: b.BaseOffset(), position: entry.Position}
				if b.LastOffset() != entry.Offset { // Nothing vouches for its offset, so no read may go by this mark.
					at.offset = -1
				}
			}
		}
	}
	afterGap := int64(-1) // The position of the last batch taken, if it follows a gap.
	for limit-at.position >= batch.MinSize {
		// What lies before a bad header is served, and the read that starts there reports it.
		b, err := w.header(at.position)
		if err != nil || at.position+int64(b.Size()) > limit {
			break
		}
		if err := w.checkFollows(b, at.position, at.offset); err != nil {
			return at, err
		}
		afterGap = -1
		if b.BaseOffset() > at.offset {
			afterGap = at.position
		}
		at = mark{offset: b.LastOffset() + 1, position: at.position + int64(b.Size())}
	}
	if afterGap >= 0 {
		return at, w.checkPrecedes(afterGap)
	}
	return at, nil
}

// knownPositionLocked is locate without I/O; it returns -1 if it cannot tell.
func (s *Segment) knownPositionLocked(offset int64) int64 {
	switch {
	case offset >= s.end:
		return s.size
	case offset <= s.base:
		return 0
	}
	for _, m := range s.marks {
		if m.offset == offset {
			return m.position
		}
	}
	return -1
}

func (s *Segment) remember(m mark) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rememberLocked(m)
}

func (s *Segment) rememberLocked(m mark) {
	s.marks[s.nextMark] = m
	s.nextMark = (s.nextMark + 1) % len(s.marks)
}

// OffsetBound returns an offset above every batch that starts in r.
func (s *Segment) OffsetBound(r *Range) (int64, error) {
	whole := s.snapshot()
	if r.end >= whole.size { // A look-up would map the index that the reader has just left.
		return whole.end, nil
	}
	e, found, err := s.offsets.After(r.end)
	if !found || e.Position < r.end { // The index may have been cut under its mapping.
		return s.End(), err
	}
	return e.Offset + 1, err
}

// ScanAborts visits the aborted transactions whose marker is at or after offset, until visit returns false.
func (s *Segment) ScanAborts(offset int64, visit func(index.AbortEntry) bool) error {
	return s.aborts.Scan(offset, visit)
}

// HasAborts is a quick test of whether ScanAborts could find anything.
func (s *Segment) HasAborts() bool { return s.hasAborts.Load() }
