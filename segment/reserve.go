package segment

import "github.com/millrace-broker/millrace/internal/vfs"

const (
	minReservation = 64 << 10
	maxReservation = 32 << 20
)

// ReservationFor returns how many bytes to Reserve before appending n, or 0 if
// there is room. Steps grow with the segment, so an idle partition holds little.
func (s *Segment) ReservationFor(n, maxSize int64) int64 {
	want := s.size + n
	if want <= s.reservedTo || want < minReservation {
		return 0
	}
	return max(min(want+min(want/2, maxReservation), maxSize), want) - s.size
}

// Reserve sets n bytes of disk aside after the last batch, which makes appends cheaper and steadier.
func (s *Segment) Reserve(n int64) {
	if f, err := s.log.Pin(); err == nil { // Append meets the same error and reports it.
		f.Reserve(s.size, n)
		s.reservedTo = s.size + n
		s.log.Unpin()
	}
}

// Unreserve gives back what Reserve set aside and Append did not use.
func (s *Segment) Unreserve() error {
	if s.reservedTo <= s.size {
		return nil
	}
	s.reservedTo = s.size
	return s.keepingModTime(func() error {
		return s.removed(s.log.Borrow(func(f vfs.File) error { return f.Truncate(s.size) }))
	})
}
