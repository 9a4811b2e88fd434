package engine

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// directory is one log directory, and the unit that fails.
type directory struct {
	engine *Engine
	path   string
	fs     *vfs.Cache
	logger *slog.Logger
	lock   *logdir.Lock
	// crashed means that a lock file was left behind.
	crashed bool

	failure    atomic.Pointer[error]
	space      space
	writeBacks writeBacks
	flusher    atomic.Pointer[job]
	reaper     atomic.Pointer[job]

	// checkpointMu is held from collecting offsets until they are on disk. It comes before mu.
	checkpointMu sync.Mutex
	checkpointed map[string][]byte   // What each checkpoint file holds.
	claimed      map[Partition]int64 // No file has a higher offset for the partition.

	// settleMu keeps an unsettled log's directory from being renamed while it is synced.
	settleMu  sync.Mutex
	unsettled map[*Log]struct{}

	mu sync.Mutex // Never held during I/O or with another lock.
	// logs has current and future logs; no partition has both in one directory.
	logs map[Partition]*Log
	// unloaded has the checkpoint entries of logs that are not, or not yet, loaded.
	unloaded map[Partition]logMarks
	// departed has partitions that are gone but may still be in the checkpoint files.
	departed map[Partition]struct{}
	trash    []trash
}

type trash struct {
	path string
	due  time.Time
}

func newDirectory(e *Engine, path string) *directory {
	return &directory{
		engine: e, path: path, fs: e.fs, logger: e.opts.Logger.With("dir", path),
		writeBacks:   writeBacks{due: make(chan segment.WriteBack, 256)},
		checkpointed: map[string][]byte{},
		claimed:      map[Partition]int64{},
		unsettled:    map[*Log]struct{}{},
		logs:         map[Partition]*Log{},
		unloaded:     map[Partition]logMarks{},
		departed:     map[Partition]struct{}{},
	}
}

func (d *directory) file(name string) string { return filepath.Join(d.path, name) }

func (d *directory) acquire() error {
	if err := makeDirs(d.fs, d.path); err != nil {
		return err
	}
	_, err := d.fs.Stat(d.file(logdir.LockFile))
	d.crashed = err == nil
	d.lock, err = logdir.Acquire(d.fs, d.path)
	return err
}

// makeDirs durably creates a directory and those above it.
func makeDirs(fsys vfs.FS, path string) error {
	parent := filepath.Dir(path)
	if _, err := fsys.Stat(path); !errors.Is(err, fs.ErrNotExist) || parent == path {
		return err
	}
	if err := makeDirs(fsys, parent); err != nil {
		return err
	}
	if err := fsys.Mkdir(path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return fsys.SyncDir(parent)
}

func (d *directory) check() error {
	if err := d.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// fault turns an error from the files into one of ours. Unless it is known to
// say nothing about the disk's health, the directory goes offline.
func (d *directory) fault(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, vfs.ErrSync):
		return d.fail(err)
	case errors.Is(err, ErrOffline), errors.Is(err, ErrClosed), errors.Is(err, ErrDiskFull), errors.Is(err, ErrCorruptLog),
		vfs.IsExhausted(err):
		return err
	case vfs.IsFull(err):
		d.space.allowance.Store(0)
		return fmt.Errorf("%w: %w", ErrDiskFull, err)
	case isDamage(err), isBadBatch(err): // Not wrapped, or the caller's own batch would get the blame.
		return fmt.Errorf("%w: %s; `millrace log verify` tells more", ErrCorruptLog, err.Error())
	}
	return d.fail(err)
}

func isBadBatch(err error) bool {
	return slices.ContainsFunc(
		[]error{batch.ErrCorrupt, batch.ErrInvalidRecord, batch.ErrTooLarge, batch.ErrUnsupportedCodec, batch.ErrPartial},
		func(kind error) bool { return errors.Is(err, kind) })
}

// fail takes the directory offline for the life of the engine.
func (d *directory) fail(cause error) error {
	err := fmt.Errorf("%w: log directory %s has failed: %w", ErrOffline, d.path, cause)
	if d.failure.CompareAndSwap(nil, &err) {
		d.logger.Error("taking a log directory offline", "err", cause)
		if notify := d.engine.opts.OnDirFailure; notify != nil {
			go notify(d.path, cause) // Nobody waits for it, since it may well call Close.
		}
	}
	return d.check()
}

func (d *directory) logList() []*Log {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Values(d.logs))
}

func (d *directory) logCount() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.logs)
}

func (d *directory) add(l *Log) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.logs[l.partition] = l
	delete(d.unloaded, l.partition)
}

func (d *directory) setUnloaded(p Partition, marks logMarks) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unloaded[p] = marks
}

func (d *directory) forget(p Partition) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.logs, p)
	delete(d.unloaded, p)
	d.departed[p] = struct{}{}
}

// settleAllAbove is the number of new logs above which settling one settles them all.
const settleAllAbove = 128

// settle makes a new log's directory and topic id durable. Creation syncs
// nothing, so that thousands of new logs can share the cost here.
func (d *directory) settle(l *Log) error {
	d.settleMu.Lock()
	defer d.settleMu.Unlock()
	if l.settled.Load() {
		return nil
	}
	logs := []*Log{l}
	if len(d.unsettled) > settleAllAbove {
		logs = slices.Collect(maps.Keys(d.unsettled))
	}
	c := d.newCommit()
	d.planSettle(c, logs)
	if err := c.Run(); err != nil {
		return d.fault(err)
	}
	for _, l := range logs {
		l.settled.Store(true)
		delete(d.unsettled, l)
	}
	return nil
}

func (d *directory) planSettle(c *vfs.Commit, logs []*Log) {
	for _, l := range logs {
		if l.TopicID() != noTopicID {
			c.SyncFile(filepath.Join(l.path, logdir.MetadataFile))
		}
		c.SyncDir(l.path)
		c.SyncDir(d.path)
	}
}

func (d *directory) setUnsettled(l *Log, unsettled bool) {
	d.settleMu.Lock()
	defer d.settleMu.Unlock()
	l.settled.Store(!unsettled)
	if unsettled {
		d.unsettled[l] = struct{}{}
	} else {
		delete(d.unsettled, l)
	}
}

func (d *directory) newCommit() *vfs.Commit { return &vfs.Commit{FS: d.fs, Anchor: d.lock.File} }

func (d *directory) flushSoon() { d.wake(&d.flusher) }

func (d *directory) reapSoon() { d.wake(&d.reaper) }

func (d *directory) wake(task *atomic.Pointer[job]) {
	if j := task.Load(); j != nil {
		d.engine.scheduler.wake(j)
	}
}

func (d *directory) eraseLater(delay time.Duration, paths ...string) {
	due := time.Now().Add(delay)
	d.mu.Lock()
	for _, path := range paths {
		d.trash = append(d.trash, trash{path: path, due: due})
	}
	d.mu.Unlock()
	if delay <= 0 || d.isFull() {
		d.reapSoon()
	}
}

// takeTrash returns the paths that are due, or all of them if the disk is full.
func (d *directory) takeTrash(now time.Time) (paths []string) {
	full := d.isFull()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.trash = slices.DeleteFunc(d.trash, func(t trash) bool {
		due := full || !t.due.After(now)
		if due {
			paths = append(paths, t.path)
		}
		return due
	})
	return paths
}
