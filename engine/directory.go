package engine

import (
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/millrace-broker/millrace/engine/internal/journal"
	"github.com/millrace-broker/millrace/engine/internal/pagecache"
	"github.com/millrace-broker/millrace/engine/internal/recovery"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/vfs"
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

	promise promise
	// unclean means that acknowledged records may have been lost; see Engine.StoppedUncleanly.
	unclean atomic.Bool

	// interrupted is set while a log may be waiting to finish a change.
	interrupted atomic.Bool

	failure    atomic.Pointer[error]
	stall      stallWatch
	sizing     sizing
	space      space
	writeBacks writeBacks
	scrubbing  scrubbing
	flusher    atomic.Pointer[sched.Job]
	reaper     atomic.Pointer[sched.Job]

	producerExpirer atomic.Pointer[sched.Job]

	journal *journal.Journal[*Log] // Nil until the directory is loaded.
	// syncers are the goroutines that sync segments for StartSync. Each holds one of syncSlots as it does.
	syncers   sync.WaitGroup
	syncSlots chan struct{}
	// writingBack is the goroutine that runs writeBacks.
	writingBack sync.WaitGroup

	// checkpointMu is held from collecting offsets until they are on disk. It comes before mu.
	checkpointMu sync.Mutex
	checkpointed map[string][]byte   // What each checkpoint file holds.
	claimed      map[Partition]int64 // No file has a higher offset for the partition.

	// newLogsMu keeps a new log's directory from being renamed while it is synced.
	newLogsMu sync.Mutex
	newLogs   map[*Log]struct{}

	mu sync.Mutex // Never held during I/O or with another lock.
	// logs has current and future logs; no partition has both in one directory.
	logs map[Partition]*Log
	// unloaded has the checkpoint entries of logs that are not, or not yet, loaded.
	unloaded map[Partition]recovery.Marks
	// departed has partitions that are gone but may still be in the checkpoint files.
	departed map[Partition]struct{}
	// creating has the partitions whose new log, here or elsewhere, has to wait for this disk.
	creating map[Partition]struct{}
	trash    []trash
	strays   []string // The names of the directories in it that are no logs.
}

func newDirectory(e *Engine, path string, calls *vfs.Watch) *directory {
	d := &directory{
		engine: e, path: path, fs: e.fs, logger: e.opts.Logger.With("dir", path),
		writeBacks: writeBacks{
			due: make(chan writeBack, 256), loaded: sched.NewSignal(), evictor: pagecache.NewEvictor(), afterBurst: e.resumers.wake,
		},
		syncSlots:    make(chan struct{}, parallelSegmentSyncs),
		checkpointed: map[string][]byte{},
		claimed:      map[Partition]int64{},
		newLogs:      map[*Log]struct{}{},
		logs:         map[Partition]*Log{},
		unloaded:     map[Partition]recovery.Marks{},
		departed:     map[Partition]struct{}{},
		creating:     map[Partition]struct{}{},
	}
	d.stall.calls, d.stall.next = calls, newStall(d)
	d.scrubbing.Scrubber = d.newScrubber()
	return d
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

func (d *directory) logList() []*Log {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Values(d.logs))
}

// logCount includes those being made, so that partitions which are created together are spread too.
func (d *directory) logCount() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.logs) + len(d.creating)
}

func (d *directory) add(l *Log) {
	defer d.keepWitness()
	if !l.config.Load().durable() {
		defer d.withdrawPromise(func() {}) // One may have been made since the log got its settings.
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.logs[l.partition] = l
	delete(d.unloaded, l.partition)
}

func (d *directory) setUnloaded(p Partition, marks recovery.Marks) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unloaded[p] = marks
}

func (d *directory) forget(p Partition) {
	defer d.keepWitness()
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.logs, p)
	delete(d.unloaded, p)
	d.departed[p] = struct{}{}
}

func (d *directory) newCommit() *vfs.Commit { return &vfs.Commit{FS: d.fs, Anchor: d.lock.File} }

func (d *directory) flushSoon() { d.wake(&d.flusher) }

func (d *directory) reapSoon() { d.wake(&d.reaper) }

func (d *directory) wake(task *atomic.Pointer[sched.Job]) {
	if j := task.Load(); j != nil {
		j.Wake()
	}
}
