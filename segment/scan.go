package segment

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
	"sync"

	"github.com/millrace-broker/millrace/segment/batch"
)

const (
	// maxOffset leaves room to add a span to any offset.
	maxOffset = math.MaxInt64 - 1<<32

	scanBufferSize = 1<<20 + 4096 // Holds the largest batch that Kafka takes by default.
	readAhead      = 128 << 10    // Small enough to be checksummed from the CPU's cache.
)

var scanBuffers = sync.Pool{New: func() any { return new([scanBufferSize]byte) }}

// Batches yields the batches from the one that holds offset, each with its
// checksum and offsets checked and valid until the next. It ends after yielding an error, as it does at a hole.
func (s *Segment) Batches(offset int64) iter.Seq2[batch.Batch, error] {
	return func(yield func(batch.Batch, error) bool) {
		e := s.snapshot()
		if offset >= e.end {
			return
		}
		err := s.walk(e.size, func(w *walker) (err error) {
			var position int64
			if offset > s.base {
				if position, err = w.locate(offset); err != nil {
					return err
				}
			}
			return w.scan(position, e.end, false, func(_ int64, b batch.Batch) bool { return yield(b, nil) })
		})
		if err != nil {
			yield(nil, err)
		}
	}
}

// scan visits the batches from position on, which must end by the given offset, until visit returns false.
func (w *walker) scan(position, end int64, skipHoles bool, visit func(position int64, b batch.Batch) bool) error {
	sc := NewScanner(w.file, w.segment.Path(), w.size)
	defer sc.Release()
	for next := w.segment.base; position < w.size; {
		if h := w.segment.holeAt(position); h != nil {
			if !skipHoles {
				return w.segment.holeError(h)
			}
			position = h.End
			continue
		}
		b, err := sc.BatchAt(position)
		if err != nil {
			return err
		}
		if err := checkOrder(b, next, end); err != nil {
			return sc.damage(position, err)
		}
		at := position
		next, position = b.LastOffset()+1, position+int64(len(b))
		if !visit(at, b) {
			break
		}
	}
	return nil
}

// Scanner reads batches with pread, which unlike a mapping is fast on cold data too.
type Scanner struct {
	file   io.ReaderAt
	path   string
	size   int64
	pooled *[scanBufferSize]byte
	data   []byte // The file's bytes from start on.
	start  int64
	wasted int64 // The bytes that Search has checksummed for false headers.
}

// NewScanner returns a scanner over the first size bytes of a file; path is for errors.
func NewScanner(file io.ReaderAt, path string, size int64) *Scanner {
	pooled := scanBuffers.Get().(*[scanBufferSize]byte)
	return &Scanner{file: file, path: path, size: size, pooled: pooled, data: pooled[:0]}
}

// Release returns the buffer, after which nothing that the scanner gave out may be used.
func (sc *Scanner) Release() { scanBuffers.Put(sc.pooled) }

// BytesAt returns n bytes, or fewer at the end of the file, valid until the next call.
func (sc *Scanner) BytesAt(position, n int64) ([]byte, error) {
	n = min(n, sc.size-position)
	skip := position - sc.start
	if skip >= 0 && skip+n <= int64(len(sc.data)) {
		return sc.data[skip : skip+n], nil
	}
	var held []byte
	if skip >= 0 && skip < int64(len(sc.data)) {
		held = sc.data[skip:]
	}
	want := min(max(n+batch.HeaderSize, readAhead), sc.size-position)
	if want > int64(cap(sc.data)) {
		sc.data = make([]byte, want)
	}
	sc.data, sc.start = sc.data[:want], position
	kept := copy(sc.data, held)
	if _, err := sc.file.ReadAt(sc.data[kept:], position+int64(kept)); err != nil {
		sc.data = sc.data[:0]
		return nil, readFailure(sc.path, position, err)
	}
	return sc.data[:n], nil
}

// BatchAt returns the intact batch at position, or else a *DamageError or an I/O error.
func (sc *Scanner) BatchAt(position int64) (batch.Batch, error) {
	header, err := sc.BytesAt(position, batch.HeaderSize)
	if err != nil {
		return nil, err
	}
	size, err := batch.Size(header)
	if err != nil {
		return nil, sc.damage(position, err)
	}
	if position+int64(size) > sc.size {
		return nil, sc.damage(position, batch.ErrPartial)
	}
	if size+batch.HeaderSize > cap(sc.data) { // A garbled length must not be allocated.
		sum := Checksum{Header: slices.Clone(header)}
		if holds, err := sum.Holds(sc, position); !holds {
			return nil, cmp.Or(err, sc.damage(position, fmt.Errorf("%w: checksum does not match", batch.ErrCorrupt)))
		}
	}
	b, err := sc.BytesAt(position, int64(size))
	if err != nil {
		return nil, err
	}
	if err := batch.Batch(b).CheckCRC(); err != nil {
		return nil, sc.damage(position, err)
	}
	return b, nil
}

// Checksum checks a batch piece by piece. If the length in Header is raised, it goes on from where it was.
type Checksum struct {
	Header batch.Batch
	crc    uint32
	done   int
}

// Holds reports whether the batch at position, as long as Header says, has the CRC that Header gives.
func (c *Checksum) Holds(sc *Scanner, position int64) (bool, error) {
	for c.done < c.Header.Size() {
		n := min(readAhead, c.Header.Size()-c.done)
		piece, err := sc.BytesAt(position+int64(c.done), int64(n))
		if err != nil {
			return false, err
		}
		c.crc = c.Header.ExtendCRC(c.crc, piece, c.done)
		c.done += n
	}
	return c.crc == c.Header.CRC(), nil
}

func (sc *Scanner) damage(position int64, cause error) error {
	return &DamageError{Path: sc.path, Position: position, Cause: cause}
}

// checkOrder makes sure that a batch lies in [next, limit). No checksum covers its offset.
func checkOrder(b batch.Batch, next, limit int64) error {
	if first, last := b.BaseOffset(), b.LastOffset(); first < next || last < first || last >= limit {
		return fmt.Errorf("%w: offsets %d to %d where %d or a little more was due", batch.ErrCorrupt, first, last, next)
	}
	return nil
}

// CheckOrder makes sure that a batch's offsets are possible and none is below next.
func CheckOrder(b batch.Batch, next int64) error { return checkOrder(b, next, maxOffset) }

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
		r, err := b.FindTime(timestampMs, fromOffset, budget)
		if err != nil {
			return found, 0, false, err
		}
		if r != nil {
			return *r, b.LeaderEpoch(), true, nil
		}
	}
	return found, 0, false, nil
}
