package segment

import (
	"io"

	"github.com/millrace-broker/millrace/internal/vfs"
)

// Range is a run of bytes in a segment's file, which stays open until Release.
// It holds whole batches. The zero Range is empty.
type Range struct {
	log        *vfs.Handle
	file       vfs.File
	mapping    *vfs.Mapping
	start, end int64
}

// Len returns the number of bytes.
func (r *Range) Len() int { return int(r.end - r.start) }

// Mapped returns the bytes if they are in mapped memory, and otherwise nil.
func (r *Range) Mapped() []byte {
	if r.mapping == nil {
		return nil
	}
	return r.mapping.Slice(r.start, r.end)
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
			n = copy(part, r.Mapped()[off:])
			return nil
		})
	}
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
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
