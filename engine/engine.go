package engine

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// Engine holds the logs in a set of directories.
type Engine struct {
	opts      Options
	fs        *vfs.Cache
	dirs      []*directory
	scheduler *sched.Scheduler
	tuning    tuning
	loading   loadCounters
	inventory inventory
	resumers  resumers
	producers *producers.Limit

	// life is locked by Load and Close, and read-locked to join working.
	life  sync.RWMutex
	state engineState
	jobs  []*sched.Job
	stop  chan struct{}
	// working counts the calls that add or remove a log, or write to every directory.
	working      sync.WaitGroup
	stopWatching func()

	// nameLocks serialise changes to one partition's directories. They come after life.
	nameLocks nameLocks

	mu        sync.RWMutex // Never held during I/O.
	current   map[Partition]*Log
	byTopic   map[string]map[int32]*Log // The same logs as current.
	future    map[Partition]*Log
	absent    map[Partition]absentLog
	preferred map[Partition]*directory
}

type engineState int

const (
	locked engineState = iota
	loadFailed
	running
	closed
)

// absentLog is a log that exists but could not be loaded.
type absentLog struct {
	dir     *directory
	damaged bool // Otherwise its directory has failed.
	err     error
}

const ownSchedulerWorkers = 4

// Open is Lock followed by Load. It finishes the deletions that were ordered before the last stop: it erases the
// directories of deleted logs, whose names end in -delete, and segments that lie wholly below a log's start.
func Open(ctx context.Context, opts Options) (*Engine, error) {
	e, err := Lock(opts)
	if err != nil {
		return nil, err
	}
	if err := e.Load(ctx); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

// Lock creates and locks the directories, and loads nothing. A directory that
// cannot be used starts offline, unless it is locked or no other is left.
func Lock(opts Options) (*Engine, error) {
	opts = opts.withDefaults()
	if err := checkDirs(opts.Dirs); err != nil {
		return nil, err
	}
	disk, watches := watchedDisk(&opts)
	e := &Engine{
		opts: opts, fs: vfs.NewCache(disk, opts.MaxOpenFiles, opts.MaxMappings), scheduler: sched.Chosen(opts.schedulerChoice),
		stop: make(chan struct{}), stopWatching: func() {},
		current: map[Partition]*Log{}, future: map[Partition]*Log{}, absent: map[Partition]absentLog{},
		preferred: map[Partition]*directory{}, byTopic: map[string]map[int32]*Log{},
	}
	e.producers = producers.NewLimit(opts.MaxProducers, e.logCount, e.expireProducersSoon)
	e.Tune(opts)
	failures := map[*directory]error{}
	for _, path := range opts.Dirs {
		d := newDirectory(e, path, watches[path])
		e.dirs = append(e.dirs, d)
		err := d.acquire()
		switch {
		case errors.Is(err, vfs.ErrLocked):
			err = fmt.Errorf("log directory %s is %w: stop that broker or tool, or choose another directory in log.dirs", path, vfs.ErrLocked)
			return nil, errors.Join(err, e.Close())
		case err != nil && len(failures) == len(opts.Dirs)-1:
			return nil, fmt.Errorf("log directory %s cannot be used (%w): make it writable, or choose another in log.dirs", path, err)
		case err != nil:
			failures[d] = err
		}
	}
	for d, err := range failures {
		_ = d.fail(err) // It is logged and reported, and the other directories serve.
	}
	return e, nil
}

func checkDirs(dirs []string) error {
	if len(dirs) == 0 {
		return errors.New("no log directory is given: set log.dirs")
	}
	for i, dir := range dirs {
		if slices.ContainsFunc(dirs[:i], func(other string) bool { return samePath(dir, other) }) {
			return fmt.Errorf("log directory %s is listed twice: remove one from log.dirs", dir)
		}
	}
	return nil
}

func samePath(a, b string) bool {
	absA, errA := filepath.Abs(a)
	absB, errB := filepath.Abs(b)
	return errA == nil && errB == nil && absA == absB
}

// DirInfo describes a log directory. The sizes are -1 if it is offline.
type DirInfo struct {
	Path                    string
	Offline                 bool
	TotalBytes, UsableBytes int64
	// Stalled is how long the disk has not answered, once that is Options.StallTimeout or more. Otherwise it is 0.
	Stalled time.Duration
}

// Dirs describes the directories, in the order of Options.Dirs. It waits a second at most for a disk, and not for one that is stalled.
func (e *Engine) Dirs() []DirInfo {
	infos := make([]DirInfo, len(e.dirs))
	for i, d := range e.dirs {
		infos[i] = DirInfo{Path: d.path, Offline: d.check() != nil, TotalBytes: -1, UsableBytes: -1}
		if infos[i].Offline {
			continue
		}
		s := d.sizes()
		infos[i].TotalBytes, infos[i].UsableBytes = s.TotalBytes, s.UsableBytes
		infos[i].Stalled = d.stalledFor()
	}
	return infos
}

func (e *Engine) liveDirs() []*directory {
	return slices.DeleteFunc(slices.Clone(e.dirs), func(d *directory) bool { return d.check() != nil })
}

func (e *Engine) whileRunning(do func() error) error {
	if err := e.beginWork(); err != nil {
		return err
	}
	defer e.working.Done()
	return do()
}

func (e *Engine) beginWork() error {
	e.life.RLock()
	defer e.life.RUnlock()
	if e.state != running {
		return fmt.Errorf("%w: the engine is not running", ErrClosed)
	}
	e.working.Add(1)
	return nil
}

// changing runs change while nothing else adds, moves or removes the partition.
func (e *Engine) changing(p Partition, change func() error) error {
	return e.whileRunning(func() error {
		e.nameLocks.lock(p)
		defer e.nameLocks.unlock(p)
		return change()
	})
}
