package segment

import (
	"fmt"
	"io"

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
	fileSize   int64
}

func (r *Range) view() vfs.View { return r.mapping.ViewAhead(r.fileSize) }

// Len returns the number of bytes.
func (r *Range) Len() int { return int(r.end - r.start) }

// Mapped returns the bytes if they are in mapped memory, and otherwise nil. They are to be used at once.
func (r *Range) Mapped() []byte {
	if r.mapping == nil {
		return nil
	}
	view := r.view()
	data, _ := view.Slice(r.start, r.end) // Reading them in any other way meets the error again.
	return data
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
			view := r.view()
			data, err := view.Slice(r.start+off, r.start+off+int64(len(part)))
			n = copy(part, data)
			return err
		})
	}
	if err != nil {
		return n, unreadable(r.log, readFailure(r.log.Path(), r.start+off, err))
	}
	if n < len(p) {
		err = io.EOF
	}
	return n, err
}

// Scan visits the batches, of which the first must reach offset, until visit
// returns false. It fails with a *DamageError at one that is damaged or out of order.
func (r *Range) Scan(offset int64, visit func(batch.Batch) bool) error {
	if r.Len() == 0 {
		return nil
	}
	sc := NewScanner(r.file, r.log.Path(), r.end)
	defer sc.Release()
	for position := r.start; position < r.end; {
		b, err := sc.BatchAt(position)
		if err != nil {
			return unreadable(r.log, err)
		}
		if b.LastOffset() < offset {
			cause := fmt.Errorf("%w: it ends at offset %d where %d was due", batch.ErrCorrupt, b.LastOffset(), offset)
			return sc.damage(position, cause)
		}
		if position > r.start {
			if err := CheckOrder(b, offset); err != nil {
				return sc.damage(position, err)
			}
		}
		if !visit(b) {
			break
		}
		offset = b.LastOffset() + 1
		position += int64(len(b))
	}
	return nil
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
