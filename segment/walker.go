package segment

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

// DamageError says where a segment's bytes stop making sense.
type DamageError struct {
	Path     string
	Position int64
	Cause    error
	Known    bool // The damage is one of the segment's holes.
}

// Error implements error.
func (d *DamageError) Error() string {
	return fmt.Sprintf("%s is damaged at byte %d: %v", d.Path, d.Position, d.Cause)
}

// ReadError is a failure to open or read a segment's batches. It says nothing of what the file holds.
type ReadError struct {
	Path string
	Err  error
}

// Error implements error.
func (r *ReadError) Error() string { return r.Err.Error() }

// Unwrap returns the file system's error.
func (r *ReadError) Unwrap() error { return r.Err }

// unreadable wraps an error that the file of batches has given. It leaves those that name another culprit.
func unreadable(log *vfs.Handle, err error) error {
	if _, damaged := errors.AsType[*DamageError](err); err == nil || damaged || errors.Is(err, index.ErrCorrupt) {
		return err
	}
	return &ReadError{Path: log.Path(), Err: err}
}

// removed wraps the error of a write that found no file of batches. That is the segment's fault, and not the disk's.
func (s *Segment) removed(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return unreadable(s.log, err)
	}
	return err
}

const (
	// seekBytes holds the default index interval and one more header.
	seekBytes = 4096 + 128
	// headerBufferBytes is small enough to stay in the CPU's cache.
	headerBufferBytes = 64 << 10
)

type headerBuffer [headerBufferBytes]byte

var headerBuffers = sync.Pool{New: func() any { return new(headerBuffer) }}

// walker steps from header to header, through a mapping where it can.
type walker struct {
	segment *Segment
	file    vfs.File
	size    int64
	mapped  vfs.View // May cover nothing.

	buffer     *headerBuffer
	start, end int64 // What buffer holds.
}

// walk lends use a walker over the first size bytes.
func (s *Segment) walk(size int64, use func(*walker) error) error {
	return unreadable(s.log, s.log.Borrow(func(f vfs.File) error {
		w := walker{segment: s, file: f, size: size}
		defer w.release()
		return use(&w)
	}))
}

func (w *walker) release() {
	if w.buffer != nil {
		headerBuffers.Put(w.buffer)
	}
}

// header returns the header of the batch at position, valid until the next call.
func (w *walker) header(position int64) (batch.Batch, error) {
	return w.headerAhead(position, seekBytes)
}

// headerAhead is header that reads so many bytes, if it has to read the file.
func (w *walker) headerAhead(position, bytes int64) (batch.Batch, error) {
	end := min(position+batch.HeaderSize, w.size)
	var data []byte
	switch {
	case w.mapped.Covers(position, end):
		var err error
		if data, err = w.mapped.Slice(position, end); err != nil {
			return nil, err
		}
	case position < w.start || end > w.end:
		if err := w.fill(position, bytes); err != nil {
			return nil, err
		}
		fallthrough
	default:
		data = w.buffer[position-w.start : end-w.start]
	}
	size, err := batch.Size(data)
	if err == nil && position+int64(size) > w.size {
		err = batch.ErrPartial
	}
	if err != nil {
		return nil, w.damage(position, err)
	}
	return data, nil
}

// fill reads so many bytes into the buffer, or as many as it holds and the segment has.
func (w *walker) fill(position, bytes int64) error {
	if w.buffer == nil {
		w.buffer = headerBuffers.Get().(*headerBuffer)
	}
	w.start, w.end = position, min(position+min(bytes, headerBufferBytes), w.size)
	if _, err := w.file.ReadAt(w.buffer[:w.end-w.start], position); err != nil {
		w.end = w.start
		return readFailure(w.segment.Path(), position, err)
	}
	return nil
}

func (w *walker) damage(position int64, cause error) error {
	return &DamageError{Path: w.segment.Path(), Position: position, Cause: cause}
}

// readFailure tells a file that has shrunk behind our back from a failing disk.
func readFailure(path string, position int64, err error) error {
	if errors.Is(err, io.EOF) {
		return &DamageError{Path: path, Position: position, Cause: io.ErrUnexpectedEOF}
	}
	return err
}

// locate returns the position of the first batch or hole that reaches offset, which lies below the segment's end.
func (w *walker) locate(offset int64) (int64, error) {
	from, err := w.segment.offsets.Floor(offset)
	if err != nil {
		return 0, err
	}
	return w.seek(from, offset)
}

// seek is locate from a given index entry.
func (w *walker) seek(from index.OffsetEntry, offset int64) (int64, error) {
	if err := w.check(from); err != nil {
		return 0, err
	}
	position, next := from.Position, w.segment.base
	for position < w.size {
		if h := w.segment.holeAt(position); h != nil {
			if offset < h.To {
				return h.Position, nil
			}
			position, next = h.End, h.To
			continue
		}
		b, err := w.header(position)
		if err == nil {
			err = w.checkFollows(b, position, next)
		}
		switch {
		case err != nil:
			return 0, err
		case b.LastOffset() < offset:
			position, next = position+int64(b.Size()), b.LastOffset()+1
		case b.BaseOffset() == next || position > 0 && position == from.Position: // The entry vouches for its batch.
			return position, nil
		case from.Position > 0 && from.Offset == offset && b.BaseOffset() > offset && !b.IsWrapper():
			return 0, w.badEntry(from)
		default:
			return position, w.checkPrecedes(position)
		}
	}
	return 0, w.damage(from.Position, fmt.Errorf("%w: the batches from here on end below offset %d", batch.ErrCorrupt, offset))
}

// check makes sure that an entry leads to a batch, and not to one beyond its offset.
func (w *walker) check(e index.OffsetEntry) error {
	if e.Position == 0 || w.segment.holeAt(e.Position) != nil {
		return nil
	}
	if e.Position > 0 && e.Position < w.size {
		b, err := w.header(e.Position)
		if err == nil && w.segment.base <= b.LastOffset() && b.LastOffset() <= e.Offset {
			return nil
		}
		if _, damaged := errors.AsType[*DamageError](err); err != nil && !damaged {
			return err
		}
	}
	return w.badEntry(e)
}

func (w *walker) badEntry(e index.OffsetEntry) error {
	return fmt.Errorf("%w of %s: no batch for offset %d at byte %d", index.ErrCorrupt, w.segment.Path(), e.Offset, e.Position)
}

// measure walks from the last index entry to size. It returns the extent, with
// the newest timestamp of that stretch only, and the last batch's leader epoch.
func (s *Segment) measure(last index.OffsetEntry, size int64) (e extent, leaderEpoch int32, err error) {
	e, leaderEpoch = s.emptyExtent(), -1
	if size == 0 {
		return e, leaderEpoch, nil
	}
	e.size = last.Position
	err = s.walk(size, func(w *walker) error {
		if err := w.check(last); err != nil {
			return err
		}
		for e.size < size {
			if h := s.holeAt(e.size); h != nil {
				e.size, e.end, leaderEpoch = h.End, h.To, -1
				continue
			}
			b, err := w.header(e.size)
			if err != nil {
				return err
			}
			if err := checkOrder(b, e.end, maxOffset); err != nil {
				return w.damage(e.size, err)
			}
			e.grow(b)
			leaderEpoch = b.LeaderEpoch()
		}
		return nil
	})
	return e, leaderEpoch, err
}
