// Package memfs is a simulated disk, for tests only.
package memfs

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/millrace-broker/millrace/internal/vfs"
)

// Op names a kind of call that an FS's hook sees.
type Op string

// The calls. All but OpOpen and OpRead change something.
const (
	OpOpen     Op = "open"
	OpRead     Op = "read"
	OpCreate   Op = "create"
	OpWrite    Op = "write"
	OpTruncate Op = "truncate"
	OpSync     Op = "sync"
	OpSyncDir  Op = "syncdir"
	OpMkdir    Op = "mkdir"
	OpRename   Op = "rename"
	OpRemove   Op = "remove"
)

// Changes reports whether the call writes to the disk.
func (op Op) Changes() bool { return op != OpOpen && op != OpRead }

// ErrSkip from a hook makes the call do nothing and report success: a planted bug.
var ErrSkip = errors.New("skip the call")

// FS is a file system in memory for tests. It can fail any call, fill up, and
// show what a disk might hold after a power cut. Renames stay within a directory.
type FS struct {
	hookMu sync.Mutex
	hook   func(op Op, path string) error

	mu       sync.Mutex
	root     *node
	capacity int64

	ignoresCase bool
}

// New returns an empty file system of unlimited size.
func New() *FS { return &FS{root: newDir()} }

// NewIgnoringCase returns one that keeps the case of names but does not tell them apart by it, as macOS does.
func NewIgnoringCase() *FS { return &FS{root: newDir(), ignoresCase: true} }

// spelling returns the name under which dir has, or would get, an entry.
func (m *FS) spelling(dir *node, name string) string {
	if m.ignoresCase {
		for existing := range dir.children {
			if strings.EqualFold(existing, name) {
				return existing
			}
		}
	}
	return name
}

// SetHook has hook called before each call, on the caller's goroutine; an error
// from it fails the call. It may use Kill and PowerCut. Nil removes it.
func (m *FS) SetHook(hook func(op Op, path string) error) {
	m.hookMu.Lock()
	defer m.hookMu.Unlock()
	m.hook = hook
}

// SetCapacity bounds the bytes in all files; 0 is no bound.
func (m *FS) SetCapacity(bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.capacity = bytes
}

// call runs do under the lock, unless the hook objects.
func (m *FS) call(op Op, path string, do func() error) error {
	m.hookMu.Lock()
	hook := m.hook
	m.hookMu.Unlock()
	var err error
	if hook != nil {
		err = hook(op, path)
	}
	if err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		err = do()
	}
	if err == nil || errors.Is(err, ErrSkip) {
		return nil
	}
	err = &fs.PathError{Op: string(op), Path: path, Err: err}
	// A directory is opened to be synced, and it is the opening that lacks a descriptor.
	if op == OpSync || op == OpSyncDir && !vfs.IsExhausted(err) {
		return fmt.Errorf("%w: %w", vfs.ErrSync, err)
	}
	return err
}

func (m *FS) lookup(path string) (*node, error) {
	n := m.root
	for name := range strings.SplitSeq(filepath.Clean(path), "/") {
		if name == "" || name == "." {
			continue
		}
		if !n.isDir() {
			return nil, syscall.ENOTDIR
		}
		n = n.children[m.spelling(n, name)]
		if n == nil {
			return nil, syscall.ENOENT
		}
	}
	return n, nil
}

// at runs do on an existing file or directory.
func (m *FS) at(op Op, path string, do func(*node) error) error {
	return m.call(op, path, func() error {
		n, err := m.lookup(path)
		if err != nil {
			return err
		}
		return do(n)
	})
}

// in runs do on the directory that holds path; n is nil if the name is free.
func (m *FS) in(op Op, path string, do func(dir, n *node, name string) error) error {
	return m.call(op, path, func() error {
		dir, err := m.lookup(filepath.Dir(path))
		if err != nil {
			return err
		}
		if !dir.isDir() {
			return syscall.ENOTDIR
		}
		name := m.spelling(dir, filepath.Base(path))
		return do(dir, dir.children[name], name)
	})
}

// Open implements vfs.FS.
func (m *FS) Open(path string, flag int) (vfs.File, error) {
	f, op := &file{fs: m, path: path}, OpOpen
	if flag&os.O_CREATE != 0 {
		op = OpCreate
	}
	err := m.in(op, path, func(dir, n *node, name string) error {
		switch {
		case n == nil && op == OpOpen:
			return syscall.ENOENT
		case n == nil:
			n = &node{modTime: time.Now()}
			dir.change(nameChange{to: name, node: n})
		case n.isDir():
			return syscall.EISDIR
		case flag&os.O_EXCL != 0:
			return syscall.EEXIST
		case flag&os.O_TRUNC != 0:
			n.data, n.dirty = nil, true
		}
		f.node = n
		return nil
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Lock implements vfs.FS.
func (m *FS) Lock(path string) (vfs.File, error) {
	opened, err := m.Open(path, os.O_CREATE)
	if err != nil {
		return nil, err
	}
	f := opened.(*file)
	m.mu.Lock()
	defer m.mu.Unlock()
	if f.node.locked {
		return nil, &fs.PathError{Op: "lock", Path: path, Err: vfs.ErrLocked}
	}
	f.node.locked, f.holdsLock = true, true
	return f, nil
}

// Mkdir implements vfs.FS.
func (m *FS) Mkdir(path string) error {
	return m.in(OpMkdir, path, func(dir, n *node, name string) error {
		if n != nil {
			return syscall.EEXIST
		}
		dir.change(nameChange{to: name, node: newDir()})
		return nil
	})
}

// ReadDir implements vfs.FS.
func (m *FS) ReadDir(path string) (entries []vfs.Entry, err error) {
	err = m.at(OpRead, path, func(n *node) error {
		if !n.isDir() {
			return syscall.ENOTDIR
		}
		for _, name := range slices.Sorted(maps.Keys(n.children)) {
			entries = append(entries, vfs.Entry{Name: name, IsDir: n.children[name].isDir()})
		}
		return nil
	})
	return entries, err
}

// Stat implements vfs.FS.
func (m *FS) Stat(path string) (info vfs.Info, err error) {
	err = m.at(OpRead, path, func(n *node) error {
		info = n.info()
		return nil
	})
	return info, err
}

// SetModTime implements vfs.FS.
func (m *FS) SetModTime(path string, t time.Time) error {
	return m.at(OpWrite, path, func(n *node) error {
		n.modTime = t
		return nil
	})
}

// Rename implements vfs.FS.
func (m *FS) Rename(from, to string) error {
	return m.in(OpRename, from, func(dir, n *node, name string) error {
		target := dir.children[m.spelling(dir, filepath.Base(to))]
		switch {
		case n == nil:
			return syscall.ENOENT
		case filepath.Dir(from) != filepath.Dir(to):
			return syscall.EXDEV
		case target != nil && len(target.children) > 0:
			return syscall.ENOTEMPTY
		}
		dir.change(nameChange{from: name, to: filepath.Base(to), node: n})
		return nil
	})
}

// Remove implements vfs.FS.
func (m *FS) Remove(path string) error {
	return m.in(OpRemove, path, func(dir, n *node, name string) error {
		if n == nil {
			return syscall.ENOENT
		}
		if len(n.children) > 0 {
			return syscall.ENOTEMPTY
		}
		dir.change(nameChange{from: name, node: n})
		return nil
	})
}

// RemoveAll implements vfs.FS. Like the real one, it is not atomic.
func (m *FS) RemoveAll(path string) error {
	entries, err := m.ReadDir(path)
	if errors.Is(err, syscall.ENOTDIR) || errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	for _, entry := range entries {
		err = errors.Join(err, m.RemoveAll(filepath.Join(path, entry.Name)))
	}
	if err != nil {
		return err
	}
	return vfs.RemoveIfPresent(m, path)
}

// SyncDir implements vfs.FS.
func (m *FS) SyncDir(path string) error {
	return m.at(OpSyncDir, path, func(n *node) error {
		n.sync()
		return nil
	})
}

// Space implements vfs.FS.
func (m *FS) Space(path string) (space vfs.Space, err error) {
	err = m.at(OpRead, path, func(*node) error {
		space = m.spaceLocked()
		return nil
	})
	return space, err
}

func (m *FS) spaceLocked() vfs.Space {
	if m.capacity == 0 {
		return vfs.Space{TotalBytes: 1 << 40, UsableBytes: 1 << 40}
	}
	usable := m.capacity
	m.root.walk(func(n *node) { usable -= int64(len(n.data)) })
	return vfs.Space{TotalBytes: m.capacity, UsableBytes: max(usable, 0)}
}
