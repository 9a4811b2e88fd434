package logdir

import (
	"errors"
	"path/filepath"

	"github.com/millrace-broker/millrace/internal/vfs"
)

// Lock keeps brokers, Kafka's included, and offline tools out of a log directory.
type Lock struct {
	// File stays open for as long as the lock is held.
	File    vfs.File
	Ballast Ballast
	fs      vfs.FS
	dir     string
}

// Acquire locks a directory, or fails with an error that matches vfs.ErrLocked.
// On a full disk it spends the ballast, so that the holder can do its work.
func Acquire(fsys vfs.FS, dir string) (*Lock, error) {
	l := &Lock{Ballast: Ballast{fs: fsys, path: filepath.Join(dir, BallastFile)}, fs: fsys, dir: dir}
	err := l.Ballast.SpendOn(func() (err error) {
		l.File, err = fsys.Lock(filepath.Join(dir, LockFile))
		return err
	})
	if err != nil {
		return nil, err
	}
	if space, err := fsys.Space(dir); err == nil && space.UsableBytes < ballastBytes(space) {
		l.Ballast.Spend()
	}
	return l, nil
}

// Release removes the lock file and lets go of it.
func (l *Lock) Release() error {
	l.Ballast.restore(l.dir)
	return errors.Join(vfs.RemoveIfPresent(l.fs, filepath.Join(l.dir, LockFile)), l.File.Close())
}
