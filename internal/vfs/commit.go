package vfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// TempSuffix marks a file that is being written and will replace its namesake.
const TempSuffix = ".tmp"

const (
	// syncAllThreshold is the number of syncs above which one sync of the whole
	// file system is cheaper, even with other people's data in it.
	syncAllThreshold = 256
	parallelCalls    = 16
)

// Commit makes a group of changes durable. Files and directories are synced
// first; only then do replacements take their names. A replacement that is
// found after a crash therefore vouches for the rest of its Commit.
type Commit struct {
	FS FS
	// Anchor, if set, is a long-open file on the same file system as every path.
	// It lets a large Commit sync that file system once instead of file by file.
	Anchor File
	// OnRemoved, if set, is told of the handles added since whose files are gone, and the Commit goes on without them.
	// It may be called from several goroutines at once.
	OnRemoved func(path string, err error)

	files    []func() error
	dirs     []string
	replaced []string
}

// SyncHandle adds the contents of a cached file.
func (c *Commit) SyncHandle(h *Handle) {
	onRemoved := c.OnRemoved // It stays with the file through Merge.
	c.files = append(c.files, func() error {
		err := h.Sync()
		if onRemoved == nil || !IsRemoved(err) {
			return err
		}
		onRemoved(h.Path(), err)
		return nil
	})
}

// IsRemoved reports whether a sync was never tried, because its file is gone.
func IsRemoved(err error) bool { return errors.Is(err, fs.ErrNotExist) && !errors.Is(err, ErrSync) }

// SyncFile adds the contents of a file.
func (c *Commit) SyncFile(path string) {
	c.files = append(c.files, func() error { return With(c.FS, path, os.O_RDONLY, File.Sync) })
}

// SyncDir adds the names in a directory.
func (c *Commit) SyncDir(path string) { c.dirs = append(c.dirs, path) }

// Replace writes data beside path, for Run to put in its place.
func (c *Commit) Replace(path string, data []byte) error {
	if err := WriteFile(c.FS, path+TempSuffix, data); err != nil {
		return errors.Join(err, RemoveIfPresent(c.FS, path+TempSuffix))
	}
	c.SyncFile(path + TempSuffix)
	c.replaced = append(c.replaced, path)
	return nil
}

// Merge adds everything in other.
func (c *Commit) Merge(other *Commit) {
	c.files = append(c.files, other.files...)
	c.dirs = append(c.dirs, other.dirs...)
	c.replaced = append(c.replaced, other.replaced...)
}

// Run carries the Commit out.
func (c *Commit) Run() error {
	if err := c.sync(c.files, c.dirs); err != nil {
		return err
	}
	renames, dirs := make([]func() error, len(c.replaced)), make([]string, len(c.replaced))
	for i, path := range c.replaced {
		renames[i], dirs[i] = func() error { return c.FS.Rename(path+TempSuffix, path) }, filepath.Dir(path)
	}
	if err := runAll(renames); err != nil {
		return err
	}
	return c.sync(nil, dirs)
}

func (c *Commit) sync(syncs []func() error, dirs []string) error {
	slices.Sort(dirs)
	for _, dir := range slices.Compact(dirs) {
		syncs = append(syncs, func() error { return c.FS.SyncDir(dir) })
	}
	if c.Anchor != nil && len(syncs) > syncAllThreshold {
		if err := c.Anchor.SyncAll(); !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	return runAll(syncs)
}

// runAll makes a few calls in turn, and many in parallel.
func runAll(calls []func() error) error {
	if len(calls) <= parallelCalls {
		for _, call := range calls {
			if err := call(); err != nil {
				return err
			}
		}
		return nil
	}
	// Every error is kept: a harmless one must not hide a failed sync.
	var errs [parallelCalls]error
	var workers sync.WaitGroup
	for w := range parallelCalls {
		workers.Go(func() {
			for i := w; i < len(calls) && errs[w] == nil; i += parallelCalls {
				errs[w] = calls[i]()
			}
		})
	}
	workers.Wait()
	return errors.Join(errs[:]...)
}
