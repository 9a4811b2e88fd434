package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// Engine holds the logs in a set of directories.
type Engine struct {
	opts      Options
	fs        *vfs.Cache
	dirs      []*directory
	scheduler *Scheduler
	tuning    tuning

	producers         atomic.Int64 // The sum of the logs' countedProducers.
	forgettingWarning rate.Sometimes

	// life is locked by Load and Close, and read-locked by whatever adds or removes a log.
	life       sync.RWMutex
	state      engineState
	jobs       []*job
	stop       chan struct{}
	background sync.WaitGroup

	// nameLocks serialise changes to one partition's directories. They come after life.
	nameLocks [64]sync.Mutex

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

// Open is Lock followed by Load.
func Open(ctx context.Context, opts Options) (*Engine, error) {
	if opts.fs == nil {
		opts.fs = vfs.FromContext(ctx)
	}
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
	e := &Engine{
		forgettingWarning: rate.Sometimes{Interval: time.Minute},
		opts:              opts, fs: vfs.NewCache(opts.fs, opts.MaxOpenFiles, opts.MaxMappings), scheduler: opts.Scheduler,
		stop:    make(chan struct{}),
		current: map[Partition]*Log{}, future: map[Partition]*Log{}, absent: map[Partition]absentLog{},
		preferred: map[Partition]*directory{}, byTopic: map[string]map[int32]*Log{},
	}
	e.Tune(opts)
	failures := map[*directory]error{}
	for _, path := range opts.Dirs {
		d := newDirectory(e, path)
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
}

// Dirs describes the directories, in the order of Options.Dirs.
func (e *Engine) Dirs() []DirInfo {
	infos := make([]DirInfo, len(e.dirs))
	for i, d := range e.dirs {
		infos[i] = DirInfo{Path: d.path, Offline: d.check() != nil, TotalBytes: -1, UsableBytes: -1}
		if infos[i].Offline {
			continue
		}
		if s, err := d.fs.Space(d.path); err == nil {
			infos[i].TotalBytes, infos[i].UsableBytes = s.TotalBytes, s.UsableBytes
		}
	}
	return infos
}

func (e *Engine) liveDirs() []*directory {
	return slices.DeleteFunc(slices.Clone(e.dirs), func(d *directory) bool { return d.check() != nil })
}

func (e *Engine) whileRunning(do func() error) error {
	e.life.RLock()
	defer e.life.RUnlock()
	if e.state != running {
		return fmt.Errorf("%w: the engine is not running", ErrClosed)
	}
	return do()
}

// Close stops the background work, syncs every log, marks the directories clean
// and unlocks them. Calls that are in progress finish or fail with ErrClosed.
func (e *Engine) Close() error {
	e.life.Lock()
	defer e.life.Unlock()
	if e.state == closed {
		return nil
	}
	loaded := e.state == running
	e.state = closed
	e.stopBackground()
	errs := make([]error, len(e.dirs))
	var group errgroup.Group
	group.SetLimit(e.opts.dirsAtOnce)
	for i, d := range e.dirs {
		group.Go(func() error {
			errs[i] = d.close(loaded)
			return nil
		})
	}
	return errors.Join(group.Wait(), errors.Join(errs...))
}

// close marks the directory clean only if all of it was loaded and is now on disk.
func (d *directory) close(loaded bool) (err error) {
	logs := d.logList()
	var sealable []*Log
	for _, l := range logs {
		if l.shut() == nil {
			sealable = append(sealable, l)
		}
	}
	healthy := d.check() == nil
	if healthy && loaded {
		err = d.seal(sealable)
		if errors.Is(err, ErrDiskFull) {
			d.logger.Warn("the disk is too full for a clean stop; the next start will recover", "err", err)
			err = nil
		} else if err == nil && len(sealable) == len(logs) {
			err = d.markClean()
		}
	}
	for _, l := range logs {
		l.release()
	}
	if d.lock != nil {
		if unlockErr := d.lock.Release(); healthy {
			err = errors.Join(err, unlockErr)
		}
	}
	return err
}

// seal leaves logs that nobody else is using as a clean stop does, with one commit for them all.
func (d *directory) seal(logs []*Log) error {
	plans := make([]*flushPlan, len(logs))
	var group errgroup.Group
	group.SetLimit(d.engine.recoveryThreads())
	for i, l := range logs {
		group.Go(func() error {
			plans[i] = l.planSeal()
			return plans[i].incomplete
		})
	}
	incomplete := group.Wait()
	c := d.newCommit()
	d.planSettle(c, slices.DeleteFunc(slices.Clone(logs), func(l *Log) bool { return l.settled.Load() }))
	for _, f := range plans {
		c.Merge(&f.commit)
	}
	err := c.Run()
	for i, l := range logs {
		if l.finishFlush(plans[i], err) == nil && plans[i].incomplete == nil {
			l.changed = false
		}
	}
	if err := d.fault(errors.Join(err, incomplete)); err != nil {
		return err
	}
	return d.checkpoint(allCheckpoints...)
}

func (d *directory) markClean() error {
	for _, file := range allCheckpoints { // As Kafka leaves them: present, if empty.
		if err := vfs.With(d.fs, d.file(file), os.O_WRONLY|os.O_CREATE, func(vfs.File) error { return nil }); err != nil {
			return d.fault(err)
		}
	}
	err := vfs.WriteFile(d.fs, d.file(logdir.CleanShutdownFile), []byte(logdir.CleanShutdownContent))
	if err != nil && !vfs.IsFull(err) { // An empty marker counts too.
		return d.fault(err)
	}
	return d.fault(d.fs.SyncDir(d.path))
}

// shut refuses new calls and waits for those that write. It fails if the log was already out of service.
func (l *Log) shut() error {
	return l.exclusively(l.shutExclusive)
}

func (l *Log) shutExclusive() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.unusable
	l.unusable = fmt.Errorf("%w: %s", ErrClosed, l.partition)
	return err
}

// release closes the files of a log that is out of service.
func (l *Log) release() {
	l.countProducers(0)
	l.layout.Lock()
	defer l.layout.Unlock()
	for _, s := range l.segmentList() {
		s.Close()
	}
}
