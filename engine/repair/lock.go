package repair

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// held reports whether a broker has the directory, without leaving a trace in it.
func (t *target) held() bool {
	path := filepath.Join(t.dir.path, logdir.LockFile)
	if _, err := t.fs.Stat(path); t.dir.path == "" || err != nil {
		return false
	}
	f, err := t.fs.Lock(path)
	if err == nil {
		_ = f.Close() // Nothing was written.
	}
	return errors.Is(err, vfs.ErrLocked)
}

// exclusively resolves path and runs change while no broker can start on it. A
// dry run takes no lock, but is refused like a real one.
func exclusively(path string, opts Options, change func(*target) error) error {
	t, err := resolve(opts.fileSystem(), path)
	if err != nil {
		return err
	}
	if t.dir.path == "" {
		return change(t)
	}
	inUse := fmt.Errorf("%s is %w: stop the broker first", t.dir.path, ErrInUse)
	if opts.DryRun {
		if t.held() {
			return inUse
		}
		return change(t)
	}
	lock, err := logdir.Acquire(t.fs, t.dir.path)
	if errors.Is(err, vfs.ErrLocked) {
		return inUse
	} else if err != nil {
		return err
	}
	// What was read before the lock may have been a stopping broker's.
	if t, err = resolve(t.fs, path); err == nil {
		err = change(t)
	}
	return errors.Join(err, lock.Release())
}
