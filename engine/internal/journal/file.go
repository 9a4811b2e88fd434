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

	// A write that makes a file longer must also sync its size, so the file is given zeros for many to overwrite.
	minGrowth, maxGrowth = 16 << 10, 1 << 20
)

var errNoRoom = errors.New("the journal cannot grow")

// file is one of the two that are written in turn.
type file[Log comparable] struct {
	path   string
	handle vfs.File // Nil until the first write.
	extent
	generation uint64
	firstBlock []byte           // As it was written in this generation.
	position   int64            // Where the next frame goes. Those from confirmed on are being written, or have failed.
	logs       map[Log]struct{} // Those that have entries in it.
}

// reaches reports whether the file need not grow for a frame. It always goes on behind its frames, so a cut shows.
func (f *file[Log]) reaches(end int64) bool { return end < f.size }

// grow durably adds zeros from end on, where the next frame will end.
func (f *file[Log]) grow(end int64, opts *Options[Log]) error {
	if f.handle == nil {
		if err := f.create(opts.FS); err != nil {
			return err
		}
	}
	growth := int64(wholeBlocks(int(min(max(f.size, minGrowth), maxGrowth))))
	if !opts.CanGrow(end + growth - f.size) {
		return errNoRoom
	}
	if err := f.handle.WriteSyncedAt([][]byte{zeros()[:growth]}, end); err != nil {
		return err
	}
	f.size = end + growth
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

// conclude adds a frame without entries, which confirms all before it.
func (f *file[Log]) conclude() error {
	block := vfs.AlignedBuffer(vfs.BlockSize)
	sealFrame(block[:frameHeaderSize], f.generation, f.extent)
	return f.handle.WriteSyncedAt([][]byte{block}, f.confirmed)
}

// rewind makes the file ready for the next generation, once its logs are synced.
func (f *file[Log]) rewind() error {
	clear(f.logs)
	f.position, f.confirmed = 0, 0
	block := vfs.AlignedBuffer(vfs.BlockSize)
	copy(block, f.firstBlock) // Only one sector changes, so a torn write leaves either the mark or the frame.
	copy(block, spentMark)
	return f.handle.WriteSyncedAt([][]byte{block}, 0)
}
