package repair

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/millrace-broker/millrace/internal/vfs"
)

// ownerKeepingFS is the real file system, except that a new file gets the owner
// of its directory and is no more readable than that. Repairs are often run by
// root, whose files the broker could not write.
type ownerKeepingFS struct{ vfs.OS }

func (o ownerKeepingFS) Open(path string, flag int) (vfs.File, error) {
	if flag&os.O_CREATE == 0 {
		return o.OS.Open(path, flag)
	}
	return createLikeDir(path, func() (vfs.File, error) { return o.OS.Open(path, flag) })
}

func (o ownerKeepingFS) Lock(path string) (vfs.File, error) {
	return createLikeDir(path, func() (vfs.File, error) { return o.OS.Lock(path) })
}

func createLikeDir(path string, open func() (vfs.File, error)) (vfs.File, error) {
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
		_ = unix.Fchmod(int(f.Fd()), uint32(dir.Mode()&0o664))
	}
	return f, nil
}
