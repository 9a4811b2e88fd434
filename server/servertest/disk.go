package servertest

import (
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/internal/vfs"
)

// disk is the machine's file system without syncs and reservations, which only a power cut or a full disk would miss.
// Once frozen it refuses every change, so that the files stay as a killed process leaves them.
type disk struct {
	vfs.OS
	frozen atomic.Bool
}

func (d *disk) freeze() { d.frozen.Store(true) }

func (d *disk) change(do func() error) error {
	if d.frozen.Load() {
		return errCrashed
	}
	return do()
}

func (d *disk) Open(path string, flag int) (vfs.File, error) {
	if d.frozen.Load() {
		return nil, errCrashed
	}
	f, err := d.OS.Open(path, flag&^vfs.Direct)
	if err != nil {
		return nil, err
	}
	return &file{f, d}, nil
}

func (d *disk) Mkdir(path string) error {
	return d.change(func() error { return d.OS.Mkdir(path) })
}

func (d *disk) SetModTime(path string, t time.Time) error {
	return d.change(func() error { return d.OS.SetModTime(path, t) })
}

func (d *disk) Rename(from, to string) error {
	return d.change(func() error { return d.OS.Rename(from, to) })
}

func (d *disk) Remove(path string) error {
	return d.change(func() error { return d.OS.Remove(path) })
}

func (d *disk) RemoveAll(path string) error {
	return d.change(func() error { return d.OS.RemoveAll(path) })
}

func (d *disk) SyncDir(string) error { return nil }

type file struct {
	vfs.File
	disk *disk
}

func (f *file) WriteAt(data []byte, position int64) (int, error) {
	if f.disk.frozen.Load() {
		return 0, errCrashed
	}
	return f.File.WriteAt(data, position)
}

func (f *file) WriteVAt(buffers [][]byte, position int64) error {
	return f.disk.change(func() error { return f.File.WriteVAt(buffers, position) })
}

func (f *file) WriteSyncedAt(buffers [][]byte, position int64) error {
	return f.WriteVAt(buffers, position)
}

func (f *file) Truncate(size int64) error {
	return f.disk.change(func() error { return f.File.Truncate(size) })
}

func (*file) Sync() error          { return nil }
func (*file) SyncAll() error       { return nil }
func (*file) Reserve(_, _ int64)   {}
func (*file) WriteBack(_, _ int64) {}
func (*file) Evict(_, _ int64)     {}
