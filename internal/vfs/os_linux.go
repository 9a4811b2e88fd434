package vfs

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// lockFile takes an open-file-description lock: it conflicts with the JVM's
// fcntl lock and, unlike that one, with a second opener in this process.
func lockFile(fd int) error {
	return unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
}

func (f *osFile) WriteVAt(buffers [][]byte, position int64) error {
	if len(buffers) == 1 {
		_, err := f.WriteAt(buffers[0], position)
		return err
	}
	for len(buffers) > 0 {
		group := buffers[:min(len(buffers), maxVectors)]
		buffers = buffers[len(group):]
		n, errno := f.vectored(unix.SYS_PWRITEV, group, position, 0)
		if errno == unix.EINTR {
			n = 0
		} else if errno != 0 {
			return f.failure("pwritev", errno)
		}
		// Finishing a short write piece by piece brings out its cause.
		written := n
		for _, b := range group {
			if written < len(b) {
				if _, err := f.WriteAt(b[written:], position+int64(written)); err != nil {
					return err
				}
			}
			written = max(written-len(b), 0)
			position += int64(len(b))
		}
	}
	return nil
}

const maxVectors = 128

// vectored makes a call such as pwritev itself, because package unix allocates for it.
func (f *osFile) vectored(call uintptr, buffers [][]byte, position int64, flags uintptr) (int, unix.Errno) {
	var vectors [maxVectors]unix.Iovec
	count := min(len(buffers), maxVectors)
	for i, b := range buffers[:count] {
		vectors[i].Base = unsafe.SliceData(b)
		vectors[i].SetLen(len(b))
	}
	n, _, errno := unix.Syscall6(call, uintptr(f.fd), uintptr(unsafe.Pointer(&vectors[0])),
		uintptr(count), uintptr(position), uintptr(position>>32), flags)
	return int(n), errno
}

func (f *osFile) Sync() error {
	err := uninterrupted(func() error { return unix.Fdatasync(f.fd) })
	if err != nil {
		// Pages that failed now count as clean. The next process must not read them, and take them for synced.
		f.Evict(0, 0)
	}
	return syncFailure(f.failure("fdatasync", err))
}

// syncfsReportsErrors is true from Linux 5.8 on.
var syncfsReportsErrors = sync.OnceValue(func() bool {
	var name unix.Utsname
	if unix.Uname(&name) != nil {
		return false
	}
	var major, minor int
	_, err := fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	return err == nil && (major > 5 || major == 5 && minor >= 8)
})

func (f *osFile) SyncAll() error {
	var s unix.Statfs_t
	if !syncfsReportsErrors() || unix.Fstatfs(f.fd, &s) != nil {
		return errors.ErrUnsupported
	}
	// Network and FUSE file systems may answer syncfs without reaching a disk.
	switch uint32(s.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC:
		return syncFailure(f.failure("syncfs", uninterrupted(func() error { return unix.Syncfs(f.fd) })))
	}
	return errors.ErrUnsupported
}

func (f *osFile) Reserve(position, length int64) {
	_ = unix.Fallocate(f.fd, unix.FALLOC_FL_KEEP_SIZE, position, length) // The write that follows reports a full disk.
}

// WriteBack does not wait, so it leaves any write error for the next Sync to report.
func (f *osFile) WriteBack(position, length int64) {
	_ = unix.SyncFileRange(f.fd, position, length, unix.SYNC_FILE_RANGE_WRITE)
}

func (f *osFile) Evict(position, length int64) {
	_ = unix.Fadvise(f.fd, position, length, unix.FADV_DONTNEED)
}

func (f *osFile) Cold(position int64) bool {
	var one [1]byte
	_, errno := f.vectored(unix.SYS_PREADV2, [][]byte{one[:]}, position, unix.RWF_NOWAIT)
	return errno == unix.EAGAIN
}

func (r *osRegion) Load(position, length int64) error {
	pages := r.pages(position, length)
	err := uninterrupted(func() error { return unix.Madvise(pages, unix.MADV_POPULATE_READ) })
	switch {
	case errors.Is(err, unix.EFAULT), errors.Is(err, unix.EHWPOISON):
		return errFault
	case err != nil: // Before Linux 5.14, or in a strict sandbox.
		return loadByLocking(pages)
	}
	return nil
}

func (r *osRegion) Resident(length int64) bool {
	page := int64(os.Getpagesize())
	var states [512]byte
	for position := int64(0); position < length; position += page * int64(len(states)) {
		n := min(length-position, page*int64(len(states)))
		_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&r.data[position])), uintptr(n),
			uintptr(unsafe.Pointer(&states[0])))
		if errno != 0 {
			return false
		}
		for _, state := range states[:(n+page-1)/page] {
			if state&1 == 0 {
				return false
			}
		}
	}
	return true
}

// Detach moves the copy over the mapping in one step, so readers see no gap.
func (r *osRegion) Detach(length int64) error {
	if err := r.Load(0, length); err != nil {
		return err
	}
	size := uintptr(len(r.data))
	private, err := unix.MmapPtr(-1, 0, nil, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return os.NewSyscallError("mmap", err)
	}
	err = Guard(func() error {
		copy(unsafe.Slice((*byte)(private), size), r.data[:length])
		_, err := unix.MremapPtr(private, size, unsafe.Pointer(&r.data[0]), size, unix.MREMAP_MAYMOVE|unix.MREMAP_FIXED)
		return os.NewSyscallError("mremap", err)
	})
	if err != nil {
		return errors.Join(err, unix.MunmapPtr(private, size))
	}
	return nil
}

// Direct is a flag for Open that bypasses the page cache where the file system can.
// Writes must then be whole blocks, from an AlignedBuffer.
const Direct = unix.O_DIRECT

// WriteSyncedAt takes one call, and on many disks one command.
func (f *osFile) WriteSyncedAt(buffers [][]byte, position int64) error {
	size := 0
	for _, b := range buffers {
		size += len(b)
	}
	switch n, errno := f.vectored(unix.SYS_PWRITEV2, buffers, position, unix.RWF_DSYNC); errno {
	case 0:
		if n == size {
			return nil
		}
	case unix.EINTR, unix.ENOSYS, unix.EPERM, unix.EOPNOTSUPP:
	default:
		return f.failure("pwritev2", errno)
	}
	// The plain way brings out the cause of a short write, and works on an old kernel or in a strict sandbox.
	return writeThenSync(f, buffers, position)
}
