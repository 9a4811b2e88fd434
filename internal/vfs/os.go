package vfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/edsrzf/mmap-go"
	"golang.org/x/sys/unix"
)

// Logs hold records, so other users get no access to what is new. The umask decides for the group.
const (
	fileMode = 0o660
	dirMode  = 0o770
)

// OS is the real file system.
type OS struct{}

// Open implements FS. It bypasses os.OpenFile, which spends four more system
// calls on finding out that a regular file cannot be polled.
func (OS) Open(path string, flag int) (File, error) {
	f, err := openFile(path, flag)
	if flag&Direct != 0 && errors.Is(err, unix.EINVAL) {
		f, err = openFile(path, flag&^Direct)
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

func openFile(path string, flag int) (*osFile, error) {
	var fd int
	err := uninterrupted(func() (err error) {
		fd, err = unix.Open(path, flag|unix.O_CLOEXEC, fileMode)
		return err
	})
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return &osFile{File: os.NewFile(uintptr(fd), path), fd: fd}, nil
}

// Lock implements FS.
func (OS) Lock(path string) (File, error) {
	f, err := openFile(path, os.O_RDWR|os.O_CREATE)
	if err != nil {
		return nil, err
	}
	err = lockFile(f.fd)
	if err == nil && !f.isAt(path) {
		err = ErrLocked // The last holder removed the name; it may have a new owner.
	}
	if err == nil {
		return f, nil
	}
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		err = ErrLocked
	}
	_ = f.Close() // Nothing was written.
	return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
}

// Mkdir implements FS.
func (OS) Mkdir(path string) error { return os.Mkdir(path, dirMode) }

// ReadDir implements FS.
func (OS) ReadDir(path string) ([]Entry, error) {
	found, err := os.ReadDir(path)
	entries := make([]Entry, len(found))
	for i, e := range found {
		entries[i] = Entry{Name: e.Name(), IsDir: e.IsDir()}
		if e.Type()&fs.ModeSymlink != 0 {
			target, err := os.Stat(filepath.Join(path, e.Name()))
			entries[i].IsDir = err == nil && target.IsDir()
		}
	}
	return entries, err
}

// Stat implements FS.
func (OS) Stat(path string) (Info, error) { return infoOf(os.Stat(path)) }

func infoOf(info fs.FileInfo, err error) (Info, error) {
	if err != nil {
		return Info{}, err
	}
	return Info{Size: info.Size(), ModTime: info.ModTime()}, nil
}

// SetModTime implements FS.
func (OS) SetModTime(path string, t time.Time) error { return os.Chtimes(path, time.Time{}, t) }

// Rename implements FS.
func (OS) Rename(from, to string) error {
	if err := uninterrupted(func() error { return unix.Rename(from, to) }); err != nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	return nil
}

// Remove implements FS.
func (OS) Remove(path string) error { return os.Remove(path) }

// RemoveAll implements FS.
func (OS) RemoveAll(path string) error { return os.RemoveAll(path) }

// SyncDir implements FS.
func (o OS) SyncDir(path string) error {
	return With(o, path, os.O_RDONLY, func(f File) error { return syncFailure(f.(*osFile).File.Sync()) })
}

// Space implements FS.
func (OS) Space(path string) (Space, error) {
	var s unix.Statfs_t
	if err := uninterrupted(func() error { return unix.Statfs(path, &s) }); err != nil {
		return Space{}, &fs.PathError{Op: "statfs", Path: path, Err: err}
	}
	return spaceOf(&s), nil
}

func spaceInBlocks(s *unix.Statfs_t, blockBytes uint64) Space {
	return Space{TotalBytes: int64(s.Blocks * blockBytes), UsableBytes: int64(s.Bavail * blockBytes)}
}

// DescriptorLimit returns how many files the process may have open.
func DescriptorLimit() int {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return 1024
	}
	return int(min(limit.Cur, 1<<30))
}

type osFile struct {
	*os.File
	fd int
}

func (f *osFile) Fd() uintptr { return uintptr(f.fd) }

func (f *osFile) Stat() (Info, error) { return infoOf(f.File.Stat()) }

func (f *osFile) isAt(path string) bool {
	open, err := f.File.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(path)
	return err == nil && os.SameFile(open, named)
}

func (f *osFile) Map(position, length int64) (Region, error) {
	data, err := mmap.MapRegion(f.File, int(length), mmap.RDONLY, 0, position)
	if err != nil {
		return nil, f.failure("mmap", err)
	}
	return &osRegion{data}, nil
}

func (f *osFile) failure(op string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: f.Name(), Err: err}
}

type osRegion struct{ data mmap.MMap }

func (r *osRegion) Slice(position, length int64) []byte {
	return r.data[position : position+length : position+length]
}

// pages returns a range, from the start of its first page.
func (r *osRegion) pages(position, length int64) []byte {
	return r.data[position-position%int64(os.Getpagesize()) : position+length]
}

// loadByLocking is Load where there is no call for it. If the process may lock no memory, a page fault has to do.
func loadByLocking(pages []byte) error {
	if unix.Mlock(pages) != nil {
		return nil
	}
	return os.NewSyscallError("munlock", unix.Munlock(pages))
}

func (r *osRegion) Close() error { return r.data.Unmap() }

func syncFailure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrSync, err)
}

func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func writeThenSync(f File, buffers [][]byte, position int64) error {
	if err := f.WriteVAt(buffers, position); err != nil {
		return err
	}
	return f.Sync()
}
