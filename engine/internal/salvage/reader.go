// Package salvage reads a segment's files without trusting them: it finds the intact batches around damage,
// and holds the indexes against those. Offline repair and the scrubber both go by it, so that they agree.
// It changes nothing.
package salvage

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

const (
	// none stands for an offset or a position that is not known.
	none = -1
	// DecompressionBudget bounds what one batch may expand to when its records are needed.
	DecompressionBudget = 1 << 30
)

// File is what is known of a segment file before it is read.
type File struct {
	Path  string
	Size  int64
	Base  int64
	Limit int64 // Its offsets lie below this.
	End   int64 // Where it ends unless compaction has left a gap, or -1.
	// KeepEpochs leaves leader epochs as they are, for a caller that has better to judge them by than their neighbours.
	KeepEpochs bool
}

// Sibling returns the path of one of the segment's other files.
func (f File) Sibling(suffix string) string {
	return strings.TrimSuffix(f.Path, segment.LogSuffix) + suffix
}

// Piece is a stretch of a segment file: one batch, or damage.
type Piece struct {
	Position, Size int64
	Batch          batch.Batch // Nil for damage; valid until the next read.
	// Fault is what is wrong. Beside a batch it is something that no checksum
	// covers, and Batch is a copy with the right header.
	Fault error
}

// Reader yields the pieces of one segment file in order. Unlike a consumer's read it
// goes on after damage, and it doubts the header fields that lie outside the CRC.
type Reader struct {
	scanner *segment.Scanner
	file    File

	position int64
	next     int64 // the lowest offset that the next batch may have
	epoch    int32 // of the last batch
	anchor   run   // how far the search for the end of some damage has looked
}

// NewReader returns a reader that starts with the batch at a position. Epoch is the leader epoch in force there, or -1.
func NewReader(from io.ReaderAt, file File, position int64, epoch int32) *Reader {
	return &Reader{scanner: segment.NewScanner(from, file.Path, file.Size), file: file, position: position, next: file.Base, epoch: epoch}
}

// Release ends the use of the reader and of its pieces.
func (r *Reader) Release() { r.scanner.Release() }

// More reports whether a piece is left.
func (r *Reader) More() bool { return r.position < r.file.Size }

// Read fills in the next piece.
func (r *Reader) Read(p *Piece) error {
	b, err := r.scanner.BatchAt(r.position)
	*p = Piece{Position: r.position, Size: int64(len(b)), Batch: b}
	if err != nil {
		damage, ok := errors.AsType[*segment.DamageError](err)
		if !ok {
			return err
		}
		if err := r.delimit(p, damage.Cause); err != nil {
			return err
		}
	}
	b = p.Batch
	newEpoch := b != nil && b.LeaderEpoch() != r.epoch && !r.file.KeepEpochs
	if newEpoch || b != nil && (b.BaseOffset() != r.next || !r.fits(b.BaseOffset(), span(b))) {
		if err := r.crossCheck(p); err != nil {
			return err
		}
	}
	r.position += p.Size
	if p.Batch != nil {
		r.next, r.epoch = p.Batch.LastOffset()+1, p.Batch.LeaderEpoch()
	}
	return nil
}

// span is the number of offsets that a header accounts for. A legacy wrapper's
// tells only its last.
func span(b batch.Batch) int64 { return b.LastOffset() - b.BaseOffset() + 1 }

// FirstOffset looks inside a legacy wrapper if it has to.
func FirstOffset(b batch.Batch) int64 {
	if b.IsWrapper() {
		for record, err := range b.Records(DecompressionBudget) {
			if err == nil {
				return min(record.Offset, b.BaseOffset())
			}
		}
	}
	return b.BaseOffset()
}

func (r *Reader) fits(first, span int64) bool {
	return first >= r.next && span > 0 && first <= r.file.Limit-span
}

// neighbour is what the header of a later batch says, unverified. At the end of
// the file it stands for whatever is known to follow.
type neighbour struct {
	first, span, end int64 // first is none if nothing is known; end is a position
	epoch            int32
}

func (r *Reader) neighbourAt(position int64) (neighbour, error) {
	n := neighbour{first: none, end: none, epoch: none}
	if position == r.file.Size {
		n.first = r.file.End
	} else if position != none && position < r.file.Size {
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
func (r *Reader) crossCheck(p *Piece) error {
	first, count := p.Batch.BaseOffset(), span(p.Batch)
	second, err := r.neighbourAt(p.Position + p.Size)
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
		if believed, err = r.scanner.IntactAt(p.Position + p.Size); err != nil {
			return err
		}
		believed = believed && second.first >= first+count && second.first-first <= segment.MaxSpan
	}
	if p.Fault == nil { // Looking ahead may have moved the scanner's buffer.
		if p.Batch, err = r.scanner.BytesAt(p.Position, p.Size); err != nil {
			return err
		}
	}
	if !believed {
		if p.Batch.IsWrapper() || second.first != r.next+count || !r.fits(r.next, count) {
			p.Batch, p.Fault = nil, fmt.Errorf("the batch's offset, %d, is out of order", first)
			return nil
		}
		p.mend(fmt.Errorf("the batch's offset is %d, but its neighbours leave only %d", first, r.next)).SetBaseOffset(r.next)
	}
	epoch := p.Batch.LeaderEpoch()
	disordered := second.epoch >= max(r.epoch, 0) && (epoch > second.epoch || epoch < r.epoch)
	if p.Batch.Magic() == 2 && disordered && !r.file.KeepEpochs {
		p.mend(fmt.Errorf("the batch's leader epoch, %d, is out of order", epoch)).SetLeaderEpoch(second.epoch)
	}
	return nil
}

// believes reports whether a batch is at its own offsets. Gaps are ordinary in a
// compacted log, so when a batch after a gap collides with the second, the third
// decides which of the two is wrong.
func (r *Reader) believes(first, count int64, second, third neighbour) bool {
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
func (p *Piece) mend(fault error) batch.Batch {
	if p.Fault == nil {
		p.Batch, p.Fault = slices.Clone(p.Batch), fault
	}
	return p.Batch
}
