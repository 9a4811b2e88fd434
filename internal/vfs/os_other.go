//go:build !linux

package vfs

import (
	"errors"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// lockFile uses flock, which on macOS and the BSDs also conflicts with the JVM's fcntl lock.
func lockFile(fd int) error { return unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) }

func (f *osFile) WriteVAt(buffers [][]byte, position int64) error {
	for _, b := range buffers {
		if _, err := f.WriteAt(b, position); err != nil {
			return err
		}
		position += int64(len(b))
	}
	return nil
}

func (f *osFile) Sync() error { return syncFailure(f.File.Sync()) }

func (*osFile) SyncAll() error { return errors.ErrUnsupported }

func (*osFile) Reserve(_, _ int64) {}

func (*osFile) WriteBack(_, _ int64) {}

func (*osFile) Evict(_, _ int64) {}

func (*osFile) Cold(int64) bool { return false }

func (r *osRegion) Load(position, length int64) error {
	return loadByLocking(r.pages(position, length))
}

func (*osRegion) Resident(int64) bool { return true }

// Detach shows readers zeros for a moment, which a batch's checksum gives away.
func (r *osRegion) Detach(length int64) error {
	if err := r.Load(0, length); err != nil {
		return err
	}
	return Guard(func() error {
		saved := slices.Clone(r.data[:length])
		_, err := unix.MmapPtr(-1, 0, unsafe.Pointer(&r.data[0]), uintptr(len(r.data)),
			unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE|unix.MAP_FIXED)
		if err == nil {
			copy(r.data, saved)
		}
		return os.NewSyscallError("mmap", err)
	})
}

// Direct is a flag for Open that has an effect on Linux only.
const Direct = 0

func (f *osFile) WriteSyncedAt(buffers [][]byte, position int64) error {
	return writeThenSync(f, buffers, position)
}
