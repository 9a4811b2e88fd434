package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/internal/sched"
)

// tuning holds the options that can change while the engine runs.
type tuning struct {
	recoveryThreads    atomic.Int64
	producerExpiration atomic.Int64 // In nanoseconds.

	mu          sync.Mutex // Comes after Engine.life, and guards the rest while that is only read-locked.
	cleaner     CleanerOptions
	cleanerJobs []*sched.Job
}

// Tune adopts the RecoveryThreads, ProducerExpiration and Cleaner of opts, before
// or after Load. A change of Cleaner abandons the compactions in progress, which
// later begin again.
func (e *Engine) Tune(opts Options) {
	opts = opts.withDefaults()
	e.life.RLock()
	defer e.life.RUnlock()
	t := &e.tuning
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recoveryThreads.Store(int64(opts.RecoveryThreads))
	t.producerExpiration.Store(int64(opts.ProducerExpiration))
	if t.cleaner == opts.Cleaner {
		return
	}
	t.cleaner = opts.Cleaner
	if e.state == running {
		sched.Cancel(t.cleanerJobs...)
		e.startCleaner()
	}
}

func (e *Engine) startCleaner() {
	t := &e.tuning
	t.cleanerJobs = nil
	if t.cleaner.Disabled {
		return
	}
	c := newCleaner(e, t.cleaner)
	for range min(c.opts.Threads, sched.MaxWorkers) {
		task := sched.Task{Name: TaskCompaction, Delay: c.opts.Backoff, Period: c.opts.Backoff, Disk: true, Run: c.run}
		t.cleanerJobs = append(t.cleanerJobs, e.scheduler.Add(task))
	}
}

func (e *Engine) recoveryThreads() int { return int(e.tuning.recoveryThreads.Load()) }

func (e *Engine) producerExpiration() time.Duration {
	return time.Duration(e.tuning.producerExpiration.Load())
}
