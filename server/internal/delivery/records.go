package delivery

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/delivery/window"
)

const (
	// Headers of batches below smallBatch are read from the file by the chunk.
	smallBatch, chunkBytes = 2 << 10, 16 << 10
	// bridgedBytes of batches that a member has not acquired are sent along, as that costs less than a further piece.
	bridgedBytes = 1 << 10
)

// Piece is whole batches in a file, which a reply carries without copying them.
type Piece struct {
	records  *engine.Range
	from, to int
}

// Len returns the number of bytes.
func (p *Piece) Len() int { return p.to - p.from }

// Mapped returns the bytes if they are in mapped memory, and otherwise nil.
func (p *Piece) Mapped() []byte {
	if data := p.records.Mapped(); data != nil {
		return data[p.from:p.to]
	}
	return nil
}

// File returns the descriptor and the position, for sendfile.
func (p *Piece) File() (fd uintptr, position int64) {
	fd, position = p.records.File()
	return fd, position + int64(p.from)
}

// ReadAt implements io.ReaderAt.
func (p *Piece) ReadAt(data []byte, off int64) (int, error) {
	return io.NewSectionReader(p.records, int64(p.from), int64(p.Len())).ReadAt(data, off)
}

// listing is the batches of one read, known by their headers alone.
type listing struct {
	batches []window.Batch
	ends    []int // the position after each

	chunk   []byte
	chunkAt int
	aborted map[int64]bool // producers whose open transaction is aborted
}

// list reads the headers of a range that begins at offset from, until they have the wanted number of offsets to deliver.
func (l *listing) list(records *engine.Range, from int64, wanted int) error {
	l.batches, l.ends, l.chunk, l.chunkAt = l.batches[:0], l.ends[:0], l.chunk[:0], 0
	clear(l.aborted)
	aborts := records.Aborted
	slices.SortFunc(aborts, func(a, b engine.AbortedTxn) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	for position, size, left := 0, smallBatch, int64(wanted); position < records.Len() && left > 0; position += size {
		header, err := l.header(records, position, size < smallBatch)
		if err != nil {
			return err
		}
		size = header.Size()
		if size <= 0 || size > records.Len()-position || header.LastOffset() < from {
			return fmt.Errorf("%w: the batch that should reach offset %d is out of place", engine.ErrCorruptLog, from)
		}
		b := window.Batch{First: from, Last: header.LastOffset()} // an old wrapper does not say where it begins
		if header.Magic() >= 2 {
			for ; len(aborts) > 0 && aborts[0].FirstOffset <= b.Last; aborts = aborts[1:] {
				l.noteAbort(aborts[0].ProducerID)
			}
			b.First, b.Void = header.BaseOffset(), l.void(header)
		}
		if !b.Void {
			left -= b.Last - max(b.First, from) + 1
		}
		l.batches, l.ends, from = append(l.batches, b), append(l.ends, position+size), b.Last+1
	}
	return nil
}

func (l *listing) noteAbort(producer int64) {
	if l.aborted == nil {
		l.aborted = map[int64]bool{}
	}
	l.aborted[producer] = true
}

func (l *listing) void(header batch.Batch) bool {
	if header.IsControl() {
		delete(l.aborted, header.ProducerID())
		return true
	}
	return header.Count() == 0 || header.IsTransactional() && l.aborted[header.ProducerID()]
}

// header returns the first bytes of the batch at a position. Past the end of a short old message they mean nothing.
func (l *listing) header(records *engine.Range, position int, ahead bool) (batch.Batch, error) {
	if position+batch.HeaderSize > l.chunkAt+len(l.chunk) {
		size := batch.HeaderSize
		if ahead {
			size = max(size, min(chunkBytes, records.Len()-position))
		}
		l.chunk, l.chunkAt = slices.Grow(l.chunk[:0], size)[:size], position
		n, err := records.ReadAt(l.chunk, int64(position))
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		clear(l.chunk[n:])
	}
	return l.chunk[position-l.chunkAt:][:batch.HeaderSize], nil
}

// appendTaken adds the pieces of records that hold the batches which were acquired.
func (l *listing) appendTaken(pieces []Piece, records *engine.Range) []Piece {
	from := 0
	for i, b := range l.batches {
		switch n := len(pieces); {
		case !b.Taken:
		case n > 0 && pieces[n-1].records == records && from-pieces[n-1].to <= bridgedBytes:
			pieces[n-1].to = l.ends[i]
		default:
			pieces = append(pieces, Piece{records, from, l.ends[i]})
		}
		from = l.ends[i]
	}
	return pieces
}
