package journal

import (
	"errors"
	"os"
	"path/filepath"
	"sync"

	"github.com/millrace-broker/millrace/internal/vfs"
)

const (
	// spentMark begins a file whose entries are all on disk in their segments. It only saves a reader's time.
	spentMark = "MRJ-spent"

	// A write that makes a file longer must also sync its size, so it adds zeros for later writes to overwrite.
	minGrowth, maxGrowth = 16 << 10, 1 << 20
)

var errNoRoom = errors.New("the journal cannot grow")

// file is one of the two that are written in turn. One goroutine uses it at a time.
type file[Log comparable] struct {
	path     string
	handle   vfs.File // Nil until the first write.
	size     int64
	position int64
	buffers  [2][]byte        // Scratch space for a write.
	logs     map[Log]struct{} // Those that have entries in it.
}

// write durably adds a frame, which is padded to whole blocks.
func (f *file[Log]) write(frame []byte, opts *Options[Log]) error {
	if f.handle == nil {
		if err := f.create(opts.FS); err != nil {
			return err
		}
	}
	buffers, end := append(f.buffers[:0], frame), f.position+int64(len(frame))
	size := f.size
	if end > size {
		growth := int64(wholeBlocks(int(min(max(f.size, minGrowth), maxGrowth))))
		if !opts.CanGrow(end + growth - f.size) {
			return errNoRoom
		}
		buffers, size = append(buffers, zeros()[:growth]), end+growth
	}
	if err := f.handle.WriteSyncedAt(buffers, f.position); err != nil {
		return err
	}
	f.position, f.size = end, size
	return nil
}

var zeros = sync.OnceValue(func() []byte { return vfs.AlignedBuffer(maxGrowth) })

func (f *file[Log]) create(fsys vfs.FS) error {
	handle, err := fsys.Open(f.path, os.O_WRONLY|os.O_CREATE|vfs.Direct)
	if err != nil {
		return err
	}
	if err := fsys.SyncDir(filepath.Dir(f.path)); err != nil {
		return errors.Join(err, handle.Close())
	}
	f.handle = handle
	return nil
}

// rewind makes the file ready for the next generation, once its logs are synced.
func (f *file[Log]) rewind() error {
	clear(f.logs)
	f.position = 0
	block := vfs.AlignedBuffer(vfs.BlockSize)
	copy(block, spentMark)
	return f.handle.WriteSyncedAt([][]byte{block}, 0)
}
