package segment

import "github.com/millrace-broker/millrace/internal/vfs"

const writeBackBytes = 8 << 20

// WriteBack is a stretch of a segment that is worth sending to the disk early.
type WriteBack struct {
	log              *vfs.Handle
	position, length int64
}

// NextWriteBack returns each stretch once, when it is long enough.
func (s *Segment) NextWriteBack() (WriteBack, bool) {
	// The end is aligned so that the page being appended to is left alone.
	end := s.size &^ (1<<20 - 1)
	if end-s.writeBackFrom < writeBackBytes {
		return WriteBack{}, false
	}
	w := WriteBack{log: s.log, position: s.writeBackFrom, length: end - s.writeBackFrom}
	s.writeBackFrom = end
	return w, true
}

// Len returns the number of bytes.
func (w WriteBack) Len() int64 { return w.length }

// Start sends the stretch on its way. It may block, and any goroutine may call it.
func (w WriteBack) Start() {
	if f, err := w.log.Pin(); err == nil { // A segment that has gone needs no writing.
		f.WriteBack(w.position, w.length)
		w.log.Unpin()
	}
}
