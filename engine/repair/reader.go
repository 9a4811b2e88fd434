package repair

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

const (
	// none stands for an offset or a position that is not known.
	none = -1
	// noLimit is above every offset, and leaves room to add a batch's span to one.
	noLimit = math.MaxInt64 - 1<<33
	// decompressionBudget bounds what one batch may expand to when its records are needed.
	decompressionBudget = 1 << 30
)

// piece is a stretch of a segment file: one batch, or damage.
type piece struct {
	position, size int64
	batch          batch.Batch // nil for damage; valid until the next read
	// fault is what is wrong. Beside a batch it is something that no checksum
	// covers, and batch is a copy with the right header.
	fault error
}

// problem describes the fault of a piece that is damage.
func (p *piece) problem() string { return fmt.Sprintf("%v (%s)", p.fault, plural(p.size, "byte")) }

// reader yields the pieces of one segment file in order. Unlike a broker it goes
// on after damage, and it doubts the header fields that lie outside the CRC.
type reader struct {
	scanner *segment.Scanner
	file    segmentFile

	position int64
	next     int64 // the lowest offset that the next batch may have
	epoch    int32 // of the last batch
	anchor   run   // how far the search for the end of some damage has looked
}

// read calls visit for each piece of a file until it returns an error.
func read(fsys vfs.FS, file segmentFile, visit func(*piece) error) error {
	return readFrom(fsys, file, 0, none, visit)
}

// readBatches is read without the damage.
func readBatches(fsys vfs.FS, file segmentFile, visit func(position int64, b batch.Batch) error) error {
	return read(fsys, file, func(p *piece) error {
		if p.batch == nil {
			return nil
		}
		return visit(p.position, p.batch)
	})
}

// readFrom is read, starting with the batch at a position. Epoch is the leader epoch in force there, or none.
func readFrom(fsys vfs.FS, file segmentFile, position int64, epoch int32, visit func(*piece) error) error {
	return vfs.With(fsys, file.path, os.O_RDONLY, func(f vfs.File) (err error) {
		r := reader{scanner: segment.NewScanner(f, file.path, file.size), file: file, position: position, next: file.base, epoch: epoch}
		defer r.scanner.Release()
		var p piece
		for r.position < file.size && err == nil {
			if err = r.read(&p); err == nil {
				err = visit(&p)
			}
		}
		if errors.Is(err, errStop) {
			return nil
		}
		return err
	})
}

// errStop ends a read early, and successfully.
var errStop = errors.New("stop reading")

func (r *reader) read(p *piece) error {
	b, err := r.scanner.BatchAt(r.position)
	*p = piece{position: r.position, size: int64(len(b)), batch: b}
	if err != nil {
		damage, ok := errors.AsType[*segment.DamageError](err)
		if !ok {
			return err
		}
		if err := r.delimit(p, damage.Cause); err != nil {
			return err
		}
	}
	b = p.batch
	if b != nil && (b.BaseOffset() != r.next || b.LeaderEpoch() != r.epoch || !r.fits(b.BaseOffset(), span(b))) {
		if err := r.crossCheck(p); err != nil {
			return err
		}
	}
	r.position += p.size
	if p.batch != nil {
		r.next, r.epoch = p.batch.LastOffset()+1, p.batch.LeaderEpoch()
	}
	return nil
}

// span is the number of offsets that a header accounts for. A legacy wrapper's
// tells only its last.
func span(b batch.Batch) int64 { return b.LastOffset() - b.BaseOffset() + 1 }

// firstOffset looks inside a legacy wrapper if it has to.
func firstOffset(b batch.Batch) int64 {
	if b.IsWrapper() {
		for record, err := range b.Records(decompressionBudget) {
			if err == nil {
				return min(record.Offset, b.BaseOffset())
			}
		}
	}
	return b.BaseOffset()
}

func (r *reader) fits(first, span int64) bool {
	return first >= r.next && span > 0 && first <= r.file.limit-span
}

// neighbour is what the header of a later batch says, unverified. At the end of
// the file it stands for whatever is known to follow.
type neighbour struct {
	first, span, end int64 // first is none if nothing is known; end is a position
	epoch            int32
}

func (r *reader) neighbourAt(position int64) (neighbour, error) {
	n := neighbour{first: none, end: none, epoch: none}
	if position == r.file.size {
		n.first = r.file.end
	} else if position != none && position < r.file.size {
		h, err := r.scanner.HeaderAt(position)
		if b := batch.Batch(h[:]); b.Plausible() {
			n = neighbour{first: max(b.BaseOffset(), none), span: span(b), end: position + int64(b.Size()), epoch: b.LeaderEpoch()}
		}
		return n, err
	}
	return n, nil
}

// crossCheck holds the offset and leader epoch of a batch against its neighbours.
// It mends what they determine, and turns the piece into damage if the offset is
// wrong and they do not.
func (r *reader) crossCheck(p *piece) error {
	first, count := p.batch.BaseOffset(), span(p.batch)
	second, err := r.neighbourAt(p.position + p.size)
	if err != nil {
		return err
	}
	third, err := r.neighbourAt(second.end)
	if err != nil {
		return err
	}
	believed := r.believes(first, count, second, third)
	if believed && first-r.next > segment.MaxSpan {
		// Only brokers before 1.1 left such a gap within a segment. To believe a false
		// one would cost every later batch, so it takes an intact batch to confirm it.
		if believed, err = r.scanner.IntactAt(p.position + p.size); err != nil {
			return err
		}
		believed = believed && second.first >= first+count && second.first-first <= segment.MaxSpan
	}
	if p.fault == nil { // Looking ahead may have moved the scanner's buffer.
		if p.batch, err = r.scanner.BytesAt(p.position, p.size); err != nil {
			return err
		}
	}
	if !believed {
		if p.batch.IsWrapper() || second.first != r.next+count || !r.fits(r.next, count) {
			p.batch, p.fault = nil, fmt.Errorf("the batch's offset, %d, is out of order", first)
			return nil
		}
		p.mend(fmt.Errorf("the batch's offset is %d, but its neighbours leave only %d", first, r.next)).SetBaseOffset(r.next)
	}
	epoch := p.batch.LeaderEpoch()
	if p.batch.Magic() == 2 && second.epoch >= max(r.epoch, 0) && (epoch > second.epoch || epoch < r.epoch) {
		p.mend(fmt.Errorf("the batch's leader epoch, %d, is out of order", epoch)).SetLeaderEpoch(second.epoch)
	}
	return nil
}

// believes reports whether a batch is at its own offsets. Gaps are ordinary in a
// compacted log, so when a batch after a gap collides with the second, the third
// decides which of the two is wrong.
func (r *reader) believes(first, count int64, second, third neighbour) bool {
	end := first + count
	switch {
	case !r.fits(first, count):
		return false
	case first == r.next:
		return true
	case second.span == 0: // no header follows
		return second.first != r.next+count
	case second.first >= end || second.first < r.next+count:
		return true
	}
	return third.first >= end+second.span && third.first != second.first+second.span
}

// mend records a fault, and returns the piece's batch as a copy that may be changed.
func (p *piece) mend(fault error) batch.Batch {
	if p.fault == nil {
		p.batch, p.fault = slices.Clone(p.batch), fault
	}
	return p.batch
}
