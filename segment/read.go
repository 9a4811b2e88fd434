package segment

import (
	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// Query selects the batches that reach Offset and lie wholly below Limit.
type Query struct {
	Offset, Limit int64
	MaxBytes      int64
	// AtLeastOne returns a first batch that is above MaxBytes whole, instead of nothing.
	AtLeastOne bool
	// Epochs, unless it is nil, is what the batches' leader epochs are held against.
	Epochs Epochs
	// ReuseCheck spares a second look at many headers that were checked a moment ago.
	// It is for the end of a log, where each byte has several readers, and one that waits for more reads it again and again.
	ReuseCheck bool
}

// Epochs knows the leader epochs that batches were appended with.
type Epochs interface {
	// Appended returns that of the batches that begin in [offset, end), or -1 if it is not sure.
	Appended(offset int64) (epoch int32, end int64)
}

// Read fills an empty Range and reports whether MaxBytes or damage left something out.
// It checks each header. It stops before one that is wrong, and fails if that leaves nothing.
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
	*into = Range{log: s.log, file: f, mapping: s.mappingAt(from.Position, e.size), fileSize: e.size}
	w := walker{segment: s, file: f, size: e.size, mapped: into.view()}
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
		into.end, err = w.take(q, start, stop, e.end)
		return err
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
