package vfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// OwnerKeeping is the real file system, except that a new file gets the owner
// of its directory and is no more readable than that. Offline commands are often
// run by root, whose files the broker could not open.
type OwnerKeeping struct{ OS }

// Open implements FS.
func (o OwnerKeeping) Open(path string, flag int) (File, error) {
	if flag&os.O_CREATE == 0 {
		return o.OS.Open(path, flag)
	}
	return createLikeDir(path, func() (File, error) { return o.OS.Open(path, flag) })
}

// Lock implements FS.
func (o OwnerKeeping) Lock(path string) (File, error) {
	return createLikeDir(path, func() (File, error) { return o.OS.Lock(path) })
}

func createLikeDir(path string, open func() (File, error)) (File, error) {
	_, err := os.Lstat(path)
	isNew := errors.Is(err, fs.ErrNotExist)
	f, err := open()
	if err != nil || !isNew {
		return f, err
	}
	if dir, err := os.Stat(filepath.Dir(path)); err == nil {
		// Only root may give files away, and some file systems have no owners.
		owner := dir.Sys().(*syscall.Stat_t)
		_ = unix.Fchown(int(f.Fd()), int(owner.Uid), int(owner.Gid))
		_ = unix.Fchmod(int(f.Fd()), uint32(dir.Mode()&fileMode))
	}
	return f, nil
}
