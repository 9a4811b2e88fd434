// Package sched runs timed and periodic tasks on a bounded number of workers, and has the ways in which goroutines wait.
package sched

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// Task is work for a Scheduler.
type Task struct {
	Name string
	// Delay comes before the first run, and Period between the end of one run
	// and the start of the next. A Period of 0 means once.
	Delay, Period time.Duration
	// Disk marks work that may wait on a disk. Such tasks never occupy every worker.
	Disk bool
	// Run is never called concurrently. Its context ends when the task is cancelled.
	Run func(context.Context)
}

// Scheduler runs named tasks on a bounded number of workers.
type Scheduler struct {
	logger  *slog.Logger
	workers sync.WaitGroup

	mu       sync.Mutex // Never held while a task runs.
	work     sync.Cond  // A job may have become runnable.
	finished sync.Cond  // A run has ended.
	jobs     map[*Job]struct{}
	due      []*Job
	size     int // How many workers there should be.
	started  int // How many there are.
	onDisk   int // How many run a disk task.
	closed   bool
}

// Job is a scheduled Task. The flags are guarded by Scheduler.mu.
type Job struct {
	task      Task
	scheduler *Scheduler
	ctx       context.Context
	stop      context.CancelFunc
	timer     *time.Timer

	queued, running bool
}

// slowTask is how long a task that should not block may run before it is reported.
const slowTask = 10 * time.Second

// MaxWorkers keeps a mistaken setting from using up memory.
const MaxWorkers = 1024

// New starts a scheduler. It has at least two workers, so that one is left beside disk tasks.
func New(workers int, logger *slog.Logger) *Scheduler {
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	s := &Scheduler{logger: logger, jobs: map[*Job]struct{}{}}
	s.work.L, s.finished.L = &s.mu, &s.mu
	s.Resize(workers)
	return s
}

// Resize changes the number of workers. One that is no longer wanted ends after its current task.
func (s *Scheduler) Resize(workers int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.size = min(max(workers, 2), MaxWorkers); s.started < s.size && !s.closed; s.started++ {
		s.workers.Go(s.serve)
	}
	s.work.Broadcast()
}

// Schedule adds a task; after Close it never runs. The returned function removes
// the task and waits for a run in progress, so the task itself must not call it.
func (s *Scheduler) Schedule(t Task) (cancel func()) {
	j := s.Add(t)
	return func() { Cancel(j) }
}

// Add is Schedule for a task that may have to be woken.
func (s *Scheduler) Add(t Task) *Job {
	j := &Job{task: t, scheduler: s}
	j.ctx, j.stop = context.WithCancel(context.Background())
	s.mu.Lock()
	defer s.mu.Unlock()
	j.timer = time.AfterFunc(t.Delay, j.Wake)
	s.jobs[j] = struct{}{}
	if s.closed {
		s.removeLocked(j)
	}
	return j
}

// Wake makes the job due now; if it is running, it runs once more.
func (j *Job) Wake() {
	s := j.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, live := s.jobs[j]; live && !j.queued {
		j.queued = true
		s.due = append(s.due, j)
		s.work.Signal()
	}
}

// Cancel removes jobs and waits for their runs in progress. It tells all to end before it waits for any.
func Cancel(jobs ...*Job) {
	for _, j := range jobs {
		j.stop()
	}
	for _, j := range jobs {
		s := j.scheduler
		s.mu.Lock()
		s.removeLocked(j)
		s.awaitLocked(j)
		s.mu.Unlock()
	}
}

func (s *Scheduler) awaitLocked(j *Job) {
	for j.running {
		s.finished.Wait()
	}
}

func (s *Scheduler) removeLocked(j *Job) {
	delete(s.jobs, j)
	j.timer.Stop()
	j.stop()
	if j.queued {
		j.queued = false
		s.due = slices.DeleteFunc(s.due, func(other *Job) bool { return other == j })
	}
}

// RunNow runs every task of that name on the caller's goroutine, after any run in progress.
func (s *Scheduler) RunNow(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var named []*Job
	for j := range s.jobs {
		if j.task.Name == name {
			named = append(named, j)
		}
	}
	if len(named) == 0 {
		return fmt.Errorf("no task named %q is scheduled", name)
	}
	for _, j := range named {
		s.awaitLocked(j)
		if _, live := s.jobs[j]; live {
			s.runLocked(j)
		}
	}
	return nil
}

// Close cancels every task and waits for those that are running.
func (s *Scheduler) Close() {
	s.mu.Lock()
	s.closed = true
	var removed []*Job
	for j := range s.jobs {
		s.removeLocked(j)
		removed = append(removed, j)
	}
	for _, j := range removed {
		s.awaitLocked(j)
	}
	s.work.Broadcast()
	s.mu.Unlock()
	s.workers.Wait()
}

func (s *Scheduler) serve() {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() { s.started-- }()
	for !s.closed && s.started <= s.size {
		i := slices.IndexFunc(s.due, func(j *Job) bool { return !j.running && (!j.task.Disk || s.onDisk < s.size-1) })
		if i < 0 {
			s.work.Wait()
			continue
		}
		j := s.due[i]
		s.due = slices.Delete(s.due, i, i+1)
		j.queued = false
		if j.task.Disk {
			s.onDisk++
		}
		s.runLocked(j)
		if j.task.Disk {
			s.onDisk--
		}
	}
}

// runLocked lets go of the lock while the task runs.
func (s *Scheduler) runLocked(j *Job) {
	j.running = true
	s.mu.Unlock()
	began := time.Now()
	defer func() {
		s.mu.Lock()
		j.running = false
		if _, live := s.jobs[j]; live && j.task.Period > 0 {
			j.timer.Reset(j.task.Period)
		} else {
			s.removeLocked(j)
		}
		s.finished.Broadcast()
		if len(s.due) > 0 {
			s.work.Signal()
		}
	}()
	j.task.Run(j.ctx)
	if took := time.Since(began); took > slowTask && !j.task.Disk {
		s.logger.Warn("a background task ran for long", "task", j.task.Name, "took", took)
	}
}
