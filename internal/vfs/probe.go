package vfs

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// IsLocked reports whether anyone, a JVM included, holds what [OS.Lock] would take. It takes nothing itself.
func IsLocked(path string) (bool, error) {
	f, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer func() { _ = f.Close() }() // Nothing was written.
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if err := unix.FcntlFlock(f.Fd(), unix.F_GETLK, &lock); err != nil {
		return false, &fs.PathError{Op: "test the lock on", Path: path, Err: err}
	}
	return lock.Type != unix.F_UNLCK, nil
}

// CheckWritable returns why this process could not read and write a file, or work in a directory, without trying to.
func CheckWritable(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	mode := uint32(unix.R_OK | unix.W_OK)
	if info.IsDir() {
		mode |= unix.X_OK
	}
	if err := unix.Access(path, mode); err != nil {
		return &fs.PathError{Op: "write to", Path: path, Err: err}
	}
	return nil
}
