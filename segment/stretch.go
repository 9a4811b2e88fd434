package segment

import "github.com/millrace-broker/millrace/internal/vfs"

// StretchBytes is the least that is worth a hint to the page cache.
const StretchBytes = 8 << 20

// Stretch is a part of a segment's file. Its methods may block, any goroutine may call them,
// and they do nothing once the segment is closed.
type Stretch struct {
	Base             int64 // The segment's.
	Position, Length int64
	log              *vfs.Handle
}

// Stretch returns a part of the file, cut short at its end.
func (s *Segment) Stretch(position, length int64) Stretch {
	return Stretch{Base: s.base, Position: position, Length: max(min(length, s.Size()-position), 0), log: s.log}
}

// NextWriteBack returns each stretch of appends once, when it is long enough.
func (s *Segment) NextWriteBack() (Stretch, bool) {
	// The end is aligned so that the page being appended to is left alone.
	from, end := s.writeBackFrom, s.size&^(1<<20-1)
	if end-from < StretchBytes {
		return Stretch{}, false
	}
	s.writeBackFrom = end
	return s.Stretch(from, end-from), true
}

// WriteBack sends the stretch on its way to the disk.
func (s Stretch) WriteBack() { s.use(func(f vfs.File) { f.WriteBack(s.Position, s.Length) }) }

// Evict takes out of the page cache what of the stretch is on disk.
func (s Stretch) Evict() { s.use(func(f vfs.File) { f.Evict(s.Position, s.Length) }) }

// Cold reports whether the stretch, which begins at a page, is known to begin outside the page cache.
func (s Stretch) Cold() (cold bool) {
	s.use(func(f vfs.File) {
		if region, err := f.Map(s.Position, 1); err == nil {
			cold = !region.Resident(1)
			_ = region.Close() // It was never read.
		}
	})
	return cold
}

func (s Stretch) use(hint func(vfs.File)) {
	if s.Length == 0 {
		return
	}
	if f, err := s.log.Pin(); err == nil {
		hint(f)
		s.log.Unpin()
	}
}

// Position returns where a Range that is not empty begins in its file.
func (r *Range) Position() int64 { return r.start }
