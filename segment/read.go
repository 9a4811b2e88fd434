package segment

import (
	"io"
	"sync/atomic"

	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Range is a run of bytes in a segment's file, which stays open until Release.
// It holds whole batches. The zero Range is empty.
type Range struct {
	log        *vfs.Handle
	file       vfs.File
	mapping    *vfs.Mapping
	start, end int64
}

// Len returns the number of bytes.
func (r *Range) Len() int { return int(r.end - r.start) }

// Mapped returns the bytes if they are in mapped memory, and otherwise nil.
func (r *Range) Mapped() []byte {
	if r.mapping == nil {
		return nil
	}
	return r.mapping.Slice(r.start, r.end)
}

// File returns the descriptor and position of a Range that is not empty.
func (r *Range) File() (fd uintptr, position int64) { return r.file.Fd(), r.start }

// ReadAt implements io.ReaderAt, counting from the start of the range.
func (r *Range) ReadAt(p []byte, off int64) (n int, err error) {
	if off < 0 || off >= r.end-r.start {
		if len(p) == 0 {
			return 0, nil
		}
		return 0, io.EOF
	}
	part := p[:min(int64(len(p)), r.end-r.start-off)]
	if r.mapping == nil {
		n, err = r.file.ReadAt(part, r.start+off)
	} else {
		err = vfs.Guard(func() error {
			n = copy(part, r.Mapped()[off:])
			return nil
		})
	}
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

// Release empties the Range.
func (r *Range) Release() {
	if r.mapping != nil {
		r.mapping.Release()
	}
	if r.log != nil {
		r.log.Unpin()
	}
	*r = Range{}
}

// Query selects the batches that reach Offset and lie wholly below Limit.
type Query struct {
	Offset, Limit int64
	MaxBytes      int64
	// AtLeastOne returns a first batch that is above MaxBytes whole, instead of nothing.
	AtLeastOne bool
}

// Read fills an empty Range and reports whether MaxBytes left something out.
func (s *Segment) Read(q Query, into *Range) (clipped bool, err error) {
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
	w := walker{segment: s, file: f, size: e.size, mapping: into.mapping}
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
		into.end, err = w.clip(q, start, stop)
		return err
	})
	w.release()
	clipped = into.end < stop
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
	first, err := w.header(start)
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
			}
		}
	}
	for limit-at.position >= batch.MinSize {
		// What lies before a bad header is served, and the read that starts there reports it.
		b, err := w.header(at.position)
		if err != nil || at.position+int64(b.Size()) > limit {
			break
		}
		at = mark{offset: b.LastOffset() + 1, position: at.position + int64(b.Size())}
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

// A segment maps one window at a time, so resident memory does not grow with it.
const (
	windowStep    = 1 << 20
	windowOverlap = 128 << 10 // Keeps a small read from falling between two windows.
	missesToMap   = 3
	coldBackOff   = 32
)

// windowPolicy moves the window to where small reads keep arriving: the tail,
// or the place of a consumer that is catching up. Large reads skip from window
// to window, and never cause a mapping. Races here cost only a poor choice.
type windowPolicy struct {
	wanted atomic.Int64
	misses atomic.Int32
}

// mappingAt returns the window that holds position, or nil if reads there should use the file.
func (s *Segment) mappingAt(position, size int64) *vfs.Mapping {
	if position < 0 || position >= size {
		return nil
	}
	p := &s.window
	if m := s.log.Mapped(position, position+batch.HeaderSize); m != nil {
		if p.misses.Load() > 0 {
			p.misses.Store(0)
		}
		return m
	}
	start := position &^ (windowStep - 1)
	if p.wanted.Swap(start) != start {
		p.misses.Store(0)
	}
	if p.misses.Add(1) < missesToMap {
		return nil
	}
	// A page fault would stall a whole scheduler thread, so only resident data is mapped.
	m, _ := s.log.Map(start, start+windowStep+windowOverlap, size) // The file serves as well.
	if m == nil {
		p.misses.Store(-coldBackOff)
	}
	return m
}

// OffsetBound returns an offset above every batch that starts in r.
func (s *Segment) OffsetBound(r *Range) (int64, error) {
	e, found, err := s.offsets.After(r.end)
	if !found {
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

// FindTime returns the first record at or after fromOffset whose timestamp is
// at least timestampMs, without its key and value, and its batch's leader epoch.
func (s *Segment) FindTime(timestampMs, fromOffset int64, budget int) (found batch.Record, leaderEpoch int32, ok bool, err error) {
	hint, err := s.times.Floor(timestampMs)
	if err != nil {
		return found, 0, false, err
	}
	for b, err := range s.Batches(max(hint.Offset, fromOffset)) {
		if err != nil {
			return found, 0, false, err
		}
		if b.MaxTimestamp() < timestampMs {
			continue
		}
		for r, err := range b.Records(budget) {
			if err != nil {
				return found, 0, false, err
			}
			if r.Timestamp >= timestampMs && r.Offset >= fromOffset {
				return batch.Record{Offset: r.Offset, Timestamp: r.Timestamp}, b.LeaderEpoch(), true, nil
			}
		}
	}
	return found, 0, false, nil
}
