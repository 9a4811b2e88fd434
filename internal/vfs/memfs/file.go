package memfs

import (
	"io"
	"io/fs"
	"slices"
	"syscall"
	"time"

	"github.com/millrace-broker/millrace/internal/vfs"
)

type file struct {
	fs        *FS
	path      string
	node      *node
	holdsLock bool
	closed    bool
}

func (f *file) call(op Op, do func() error) error {
	return f.fs.call(op, f.path, func() error {
		if f.closed {
			return fs.ErrClosed
		}
		return do()
	})
}

func (f *file) ReadAt(p []byte, position int64) (n int, err error) {
	err = f.call(OpRead, func() error {
		n = copy(p, f.node.data[min(position, int64(len(f.node.data))):])
		return nil
	})
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

// WriteAt writes as much as there is room for, as a real disk does.
func (f *file) WriteAt(p []byte, position int64) (n int, err error) {
	if len(p) == 0 {
		return 0, nil
	}
	err = f.call(OpWrite, func() error {
		size := int64(len(f.node.data))
		if end := min(position+int64(len(p)), size+f.fs.spaceLocked().UsableBytes); end > position {
			f.node.data = append(f.node.data, make([]byte, max(end-size, 0))...)
			n = copy(f.node.data[position:], p)
			f.node.dirty, f.node.modTime = true, time.Now()
		}
		if n < len(p) {
			return syscall.ENOSPC
		}
		return nil
	})
	return n, err
}

func (f *file) WriteVAt(buffers [][]byte, position int64) error {
	_, err := f.WriteAt(slices.Concat(buffers...), position)
	return err
}

func (f *file) WriteSyncedAt(buffers [][]byte, position int64) error {
	if err := f.WriteVAt(buffers, position); err != nil {
		return err
	}
	return f.Sync()
}

func (f *file) Stat() (info vfs.Info, err error) {
	err = f.call(OpRead, func() error {
		info = f.node.info()
		return nil
	})
	return info, err
}

// Truncate moves to new memory, so that slices of a Region keep their contents.
func (f *file) Truncate(size int64) error {
	return f.call(OpTruncate, func() error {
		data := make([]byte, size)
		copy(data, f.node.data)
		f.node.data, f.node.dirty = data, true
		return nil
	})
}

func (f *file) Sync() error {
	return f.call(OpSync, func() error {
		f.node.sync()
		return nil
	})
}

func (f *file) SyncAll() error {
	return f.call(OpSync, func() error {
		f.fs.root.walk((*node).sync)
		return nil
	})
}

func (*file) Reserve(_, _ int64) {}

func (*file) WriteBack(_, _ int64) {}

func (*file) Evict(_, _ int64) {}

func (*file) Cold(int64) bool { return false }

func (*file) Fd() uintptr { return ^uintptr(0) }

func (f *file) Map(position, _ int64) (vfs.Region, error) {
	return &region{file: f, start: position}, f.call(OpRead, func() error { return nil })
}

func (f *file) Close() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.closed {
		return fs.ErrClosed
	}
	f.closed, f.node.locked = true, f.node.locked && !f.holdsLock
	return nil
}

type region struct {
	file     *file
	start    int64
	detached []byte
}

// Slice panics beyond the end of the file, where a real mapping would fault.
func (r *region) Slice(position, length int64) []byte {
	r.file.fs.mu.Lock()
	defer r.file.fs.mu.Unlock()
	data := r.detached
	if data == nil {
		data = r.file.node.data
	}
	return slices.Clip(data)[r.start+position : r.start+position+length]
}

func (*region) Load(_, _ int64) error { return nil }

func (*region) Resident(int64) bool { return true }

func (r *region) Detach(int64) error {
	r.file.fs.mu.Lock()
	defer r.file.fs.mu.Unlock()
	if r.detached == nil {
		r.detached = r.file.node.data
	}
	return nil
}

func (*region) Close() error { return nil }
