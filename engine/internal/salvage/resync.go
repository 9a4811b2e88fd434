package salvage

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Damage ends where the log's own batches resume. An intact batch is not proof
// of that, since a record's value may hold one. So a candidate must have offsets
// that fit, and is passed over if the bytes around it frame it as a value, or
// if it lies within the length that the damaged batch declares. What decides
// the matter is a run of batches that no value could hold: one that is very long
// or reaches the end of the file. Shorter runs before that one, as lie between
// two damaged places, are kept if their offsets fit in between.
const (
	// A run of this many bytes is not inside a record; nor is one of a few
	// batches that starts exactly where the damaged batch says it ends.
	convincingBytes   = 1<<20 + 4096
	convincingBatches = 4
	// searchAhead bounds the search for a convincing run once there is a candidate.
	searchAhead = 8 << 20
)

// ErrTorn is the fault of a last batch that is not all there.
var ErrTorn = errors.New("the file ends inside a batch")

// run is a chain of headers, each where the one before says it ends.
type run struct {
	position, end int64
	first, last   int64 // the offsets of its first batch
	// floor is the most that first can truly be, going by the second batch: the
	// damage may have reached into the first one's offset.
	floor      int64
	convincing bool
}

// search is the state of looking for the end of one damaged place.
type search struct {
	*Reader
	start        int64
	declaredEnd  int64 // start, unless the damaged header seems to have kept its length
	declaredNext int64 // likewise, the offset after its last
	// The damaged batch as magic 2 and as a legacy message. If the checksum holds
	// up to some later header, only the length or the magic was wrong.
	readings []*segment.Checksum
}

// delimit fills in the piece for the damage at the reader's position.
func (r *Reader) delimit(p *Piece, cause error) error {
	h, err := r.scanner.HeaderAt(r.position)
	if err != nil {
		return err
	}
	damaged := batch.Batch(h[:])
	modern := slices.Clone(damaged)
	modern.SetFraming(damaged.Size(), 2)
	s := search{Reader: r, start: r.position, declaredEnd: r.position}
	s.readings = []*segment.Checksum{{Header: modern}}
	if uint8(damaged.Magic()) < 2 {
		s.readings = append(s.readings, &segment.Checksum{Header: slices.Clone(damaged)})
	}
	if r.seemsHeader(damaged) {
		s.declaredEnd, s.declaredNext = s.start+int64(damaged.Size()), damaged.BaseOffset()+1
		if int64(damaged.Count()) == span(damaged) {
			s.declaredNext = damaged.LastOffset() + 1
		}
	}
	end, proven, err := s.findEnd()
	if err != nil {
		return err
	}
	*p = Piece{Position: s.start, Size: end - s.start, Fault: cause}
	switch {
	case proven != nil:
		data, err := r.scanner.BytesAt(p.Position, p.Size)
		if err != nil {
			return err
		}
		p.Batch = slices.Clone(data)
		p.Batch.SetFraming(len(data), proven.Magic())
		p.Fault = fmt.Errorf("the header gives %d bytes and magic %d, but the CRC proves %d and %d",
			damaged.Size(), uint8(damaged.Magic()), len(data), proven.Magic())
	case errors.Is(cause, batch.ErrPartial) && end == r.file.Size:
		p.Fault = ErrTorn
	case errors.Is(cause, batch.ErrPartial):
		p.Fault = fmt.Errorf("%w: its length, %d, reaches beyond the file", batch.ErrCorrupt, damaged.Size())
	}
	return nil
}

// seemsHeader tolerates damage to whatever the CRC of a magic 2 batch covers.
func (r *Reader) seemsHeader(b batch.Batch) bool {
	if first := b.BaseOffset(); !r.fits(first, 1) || first-r.next > segment.MaxSpan {
		return false
	}
	return (b.Magic() == 2 && b.Size() >= batch.HeaderSize) || b.Plausible()
}

// findEnd returns where the damage ends, and the reading of it whose CRC holds, if any does.
func (s *search) findEnd() (end int64, proven batch.Batch, err error) {
	var held []run
	for from := s.start + 1; ; {
		position, err := s.nextCandidate(from, s.file.Size)
		if err != nil {
			return 0, nil, err
		}
		if proven, err := s.prove(position); proven != nil || err != nil {
			return position, proven, err
		}
		if position == s.file.Size {
			return s.choose(held, run{position: position, floor: s.file.Limit}), nil, nil
		}
		found, nested, err := s.examine(position)
		enclosed := position < s.declaredEnd && found.end <= s.declaredEnd
		switch {
		case err != nil:
			return 0, nil, err
		case nested, enclosed && (!found.convincing || found.first < s.declaredNext):
		case found.convincing || (len(held) > 0 && position-held[0].position > searchAhead):
			return s.choose(held, found), nil, nil
		case position < s.anchor.position && found.last < s.anchor.floor:
			return position, nil, nil // An earlier search has been over this ground.
		default:
			held = append(held, found)
		}
		from = max(found.end, position+1)
	}
}

// choose returns the position of the earliest run from which offsets rise up to the anchor.
func (s *search) choose(held []run, anchor run) int64 {
	s.anchor = anchor
	for _, earlier := range slices.Backward(held) {
		if earlier.last < anchor.floor {
			anchor = earlier
		}
	}
	return anchor.position
}

// nextCandidate returns the position of the first intact batch in [from, to) whose offsets fit,
// or else to. At the declared end a header is enough.
func (s *search) nextCandidate(from, to int64) (int64, error) {
	if from <= s.declaredEnd && s.declaredEnd < to && s.declaredEnd+batch.MinSize <= s.file.Size {
		h, err := s.scanner.HeaderAt(s.declaredEnd)
		if err != nil {
			return 0, err
		}
		if s.seemsHeader(h[:]) {
			to = s.declaredEnd
		}
	}
	return s.scanner.Search(from, to, s.seemsHeader)
}

// prove returns the reading whose CRC holds if the damaged batch ends at end.
func (s *search) prove(end int64) (batch.Batch, error) {
	if end-s.start > segment.MaxSpan {
		return nil, nil
	}
	for _, sum := range s.readings {
		sum.Header.SetFraming(int(end-s.start), sum.Header.Magic())
		if holds, err := sum.Holds(s.scanner, s.start); err != nil || holds && sum.Header.Plausible() {
			return sum.Header, err
		}
	}
	return nil, nil
}

// examine follows the run that starts at a candidate, and reports whether it is
// evidently a field of some record.
func (s *search) examine(position int64) (found run, nested bool, err error) {
	found = run{position: position, end: position}
	// A legacy value ends with its message, so a run inside one leads straight on to the log's own.
	for count := 1; !found.convincing && (count == 1 || found.end != s.declaredEnd); count++ {
		h, err := s.scanner.HeaderAt(found.end)
		if err != nil {
			return found, false, err
		}
		b := batch.Batch(h[:])
		if count == 1 {
			found.first, found.last, found.floor = b.BaseOffset(), b.LastOffset(), b.BaseOffset()
		}
		if !s.seemsHeader(b) || found.end+int64(b.Size()) > s.file.Size {
			break
		}
		if count == 2 {
			found.floor = max(found.floor, b.BaseOffset()-(found.last-found.first+1))
		}
		found.end += int64(b.Size())
		found.convincing = found.end == s.file.Size || found.end-position >= convincingBytes ||
			(position == s.declaredEnd && count == convincingBatches)
	}
	if position == s.declaredEnd && found.convincing {
		return found, false, nil
	}
	if nested, err = s.followsItsLength(found); nested || err != nil || found.convincing {
		return found, nested, err
	}
	// Bytes between two runs that are too few for a batch are the end of a record.
	after, err := s.nextCandidate(found.end+1, found.end+batch.MinSize)
	return found, after < found.end+batch.MinSize, err
}

// followsItsLength reports whether a run comes right after its own length, as a
// key or a value does in any magic.
func (s *search) followsItsLength(found run) (bool, error) {
	length := found.end - found.position
	for _, prefix := range [][]byte{binary.AppendVarint(nil, length), binary.BigEndian.AppendUint32(nil, uint32(length))} {
		if at := found.position - int64(len(prefix)); at > s.start && length > 0 {
			before, err := s.scanner.BytesAt(at, int64(len(prefix)))
			if err != nil || slices.Equal(before, prefix) {
				return err == nil, err
			}
		}
	}
	return false, nil
}
