package logdir

import (
	"errors"
	"path/filepath"

	"github.com/millrace-broker/millrace/internal/vfs"
)

// Lock keeps brokers, Kafka's included, and offline tools out of a log directory.
type Lock struct {
	// File stays open for as long as the lock is held.
	File vfs.File
	fs   vfs.FS
	path string
}

// Acquire locks a directory, or fails with an error that matches vfs.ErrLocked.
func Acquire(fsys vfs.FS, dir string) (*Lock, error) {
	path := filepath.Join(dir, LockFile)
	f, err := fsys.Lock(path)
	if err != nil {
		return nil, err
	}
	return &Lock{File: f, fs: fsys, path: path}, nil
}

// Release removes the lock file and lets go of it.
func (l *Lock) Release() error {
	return errors.Join(vfs.RemoveIfPresent(l.fs, l.path), l.File.Close())
}
