// Package vfs is the one way storage code reaches the disk, so that a test can
// fail any call or cut the power.
//
// The fault model is POSIX's: file contents are durable once the file has been
// synced, and a name once its directory has been. Until then any part of either
// may survive a power cut, in any order.
//
// [OS] is the real file system, and package memfs simulates one. [Commit] makes a
// group of changes durable with few syncs, and [Cache] bounds the descriptors
// and mappings that are open at once. All but Commit are safe for concurrent use.
package vfs

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// FS is a file system. Its errors match those of package os.
type FS interface {
	// Open opens a file with the os.O_* flags.
	Open(path string, flag int) (File, error)
	// Lock creates the file if need be and locks it until it is closed, against
	// this process and others, a JVM included. A held lock gives ErrLocked.
	Lock(path string) (File, error)
	Mkdir(path string) error
	// ReadDir lists a directory in name order, following symbolic links.
	ReadDir(path string) ([]Entry, error)
	Stat(path string) (Info, error)
	SetModTime(path string, t time.Time) error
	Rename(from, to string) error
	Remove(path string) error
	RemoveAll(path string) error
	SyncDir(path string) error
	Space(path string) (Space, error)
}

// File is an open file. It has no position of its own.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	// WriteVAt writes the buffers end to end, with one call if it can.
	WriteVAt(buffers [][]byte, position int64) error
	// WriteSyncedAt is WriteVAt that returns once the buffers, though not the rest of the file, are durable.
	WriteSyncedAt(buffers [][]byte, position int64) error
	Stat() (Info, error)
	// Truncate sets the size and gives back space reserved beyond it.
	Truncate(size int64) error
	Sync() error
	// SyncAll makes everything on the file's file system durable, or returns
	// errors.ErrUnsupported where that could hide a failed write.
	SyncAll() error
	// Reserve sets disk space aside without changing the size. It is a hint.
	Reserve(position, length int64)
	// WriteBack starts writing a range to disk. It is a hint.
	WriteBack(position, length int64)
	// Evict takes a range out of the page cache, as far as it is on disk. It is a hint.
	Evict(position, length int64)
	// Cold reports whether a byte is known to be outside the page cache. It does not wait for the disk.
	Cold(position int64) bool
	// Map maps a page-aligned range for reading. The range may reach past the
	// end of the file, and the Region outlives the File.
	Map(position, length int64) (Region, error)
	Fd() uintptr
}

// Region is a read-only mapping that sees later writes. Its positions count
// from the start of the region.
type Region interface {
	// Slice returns bytes that must lie within the file.
	Slice(position, length int64) []byte
	// Load brings bytes that lie within the file into memory. It waits in a system call, not in a page fault.
	Load(position, length int64) error
	// Resident reports whether the first length bytes can be read without I/O.
	Resident(length int64) bool
	// Detach replaces the mapping by a private copy of its first length bytes,
	// so that slices handed out earlier survive a truncation of the file.
	Detach(length int64) error
	Close() error
}

// Entry is a name in a directory.
type Entry struct {
	Name  string
	IsDir bool
}

// Info describes a file.
type Info struct {
	Size    int64
	ModTime time.Time
}

// Space is the size of a file system and how much of it this process may still use.
type Space struct {
	TotalBytes, UsableBytes int64
	// MayCompress means that it may compress what is written, except into space that was reserved.
	MayCompress bool
}

var (
	// ErrLocked means that somebody else holds the lock.
	ErrLocked = errors.New("locked by another process")
	// ErrSync marks a failed sync. The kernel may have dropped the dirty pages,
	// so a second attempt that succeeds proves nothing.
	ErrSync = errors.New("sync failed")
)

// IsFull reports whether err means only that there is no room for a write.
func IsFull(err error) bool {
	return (errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)) && !errors.Is(err, ErrSync)
}

// IsExhausted reports whether err blames the process's descriptors or memory, not the disk.
func IsExhausted(err error) bool {
	return (errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM)) &&
		!errors.Is(err, ErrSync)
}

// AllZeros reports whether data reads as a part of a file that was never written.
func AllZeros(data []byte) bool { return bytes.Count(data, []byte{0}) == len(data) }

// ReadFile returns a file's contents.
func ReadFile(fsys FS, path string) ([]byte, error) {
	var data []byte
	err := With(fsys, path, os.O_RDONLY, func(f File) error {
		info, err := f.Stat()
		if err != nil {
			return err
		}
		data = make([]byte, info.Size)
		_, err = f.ReadAt(data, 0)
		return err
	})
	return data, err
}

// WriteFile creates or overwrites a file in place, and syncs nothing.
func WriteFile(fsys FS, path string, data []byte) error {
	return With(fsys, path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, func(f File) error {
		_, err := f.WriteAt(data, 0)
		return err
	})
}

// ReplaceFile gives a file new contents, atomically and durably.
func ReplaceFile(fsys FS, path string, data []byte) error {
	c := Commit{FS: fsys}
	if err := c.Replace(path, data); err != nil {
		return err
	}
	return c.Run()
}

// RemoveIfPresent removes a file that may not exist.
func RemoveIfPresent(fsys FS, path string) error {
	if err := fsys.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// With opens a file for the duration of use.
func With(fsys FS, path string, flag int, use func(File) error) error {
	f, err := fsys.Open(path, flag)
	if err != nil {
		return err
	}
	return errors.Join(use(f), f.Close())
}
