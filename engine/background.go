package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/sched"
)

// The names of the engine's tasks, for Scheduler.RunNow.
const (
	TaskRetention               = "log-retention"
	TaskFlush                   = "log-flush"
	TaskCompaction              = "log-compaction"
	TaskRecoveryPointCheckpoint = "recovery-point-checkpoint"
	TaskHighWatermarkCheckpoint = "high-watermark-checkpoint"
	TaskFileDeletion            = "file-deletion"
	TaskProducerExpiry          = "producer-expiry"
	taskJournalCheckpoint       = "journal-checkpoint"
	taskResumePoints            = "resume-points"
	taskInterruptedChanges      = "interrupted-changes"
	taskCacheSweep              = "file-cache-sweep"
)

const (
	reapInterval  = time.Second
	sweepInterval = 30 * time.Second
	// resumeInterval matters only after a failure: it is appends that make a resume point due.
	resumeInterval = time.Minute
)

// startBackground gives each directory its own tasks, so that a slow disk holds up no other.
func (e *Engine) startBackground() {
	if e.scheduler == nil {
		e.scheduler = sched.New(ownSchedulerWorkers, e.opts.Logger)
	}
	o := &e.opts
	for _, d := range e.liveDirs() {
		d.every(TaskRetention, min(o.RetentionCheckInterval, o.FirstRetentionDelay), o.RetentionCheckInterval, d.enforceRetention)
		d.flusher.Store(d.every(TaskFlush, 0, o.FlushCheckInterval, d.flushDue))
		d.reaper.Store(d.every(TaskFileDeletion, reapInterval, reapInterval, d.reap))
		d.every(taskInterruptedChanges, finishInterval, finishInterval, d.finishInterrupted)
		d.every(TaskRecoveryPointCheckpoint, o.RecoveryPointCheckpointInterval, o.RecoveryPointCheckpointInterval,
			func(context.Context, time.Time) error { return d.checkpoint(allCheckpoints...) })
		d.every(TaskHighWatermarkCheckpoint, o.HighWatermarkCheckpointInterval, o.HighWatermarkCheckpointInterval,
			func(context.Context, time.Time) error {
				// Damage above the recovery point passes for a torn tail, so that is kept as fresh.
				err := d.checkpoint(logdir.HighWatermarkCheckpoint, logdir.LogStartCheckpoint, logdir.RecoveryPointCheckpoint)
				return errors.Join(err, d.renewPromise())
			})
		d.every(taskJournalCheckpoint, journalCheckpointInterval, journalCheckpointInterval, func(context.Context, time.Time) error {
			d.journal.Checkpoint()
			return nil
		})
		e.resumers.jobs = append(e.resumers.jobs, d.every(taskResumePoints, 0, resumeInterval, d.saveResumePoints))
		d.producerExpirer.Store(
			d.every(TaskProducerExpiry, o.ProducerExpirationCheckInterval, o.ProducerExpirationCheckInterval, d.expireProducers))
		d.startScrubbing()
		d.writingBack.Go(func() { d.writeBacks.run(e.stop) })
	}
	e.schedule(sched.Task{Name: taskCacheSweep, Delay: sweepInterval, Period: sweepInterval, Disk: true, Run: e.sweepCache})
	e.startCleaner()
	e.stopWatching = e.watchStalls()
}

// sweepCache pauses while any directory is stalled, as closing one of its files could wait.
func (e *Engine) sweepCache(ctx context.Context) {
	_ = e.unlessStalled(ctx, anyDir, func(context.Context) error { e.fs.Sweep(); return nil })
}

func (e *Engine) schedule(t sched.Task) *sched.Job {
	j := e.scheduler.Add(t)
	e.jobs = append(e.jobs, j)
	return j
}

func (e *Engine) stopBackground() {
	sched.Cancel(slices.Concat(e.jobs, e.tuning.cleanerJobs)...)
	if e.scheduler != sched.Chosen(e.opts.schedulerChoice) {
		e.scheduler.Close()
	}
	close(e.stop)
}

func (d *directory) every(name string, delay, period time.Duration, run func(context.Context, time.Time) error) *sched.Job {
	return d.engine.schedule(sched.Task{Name: name, Delay: delay, Period: period, Disk: true, Run: func(ctx context.Context) {
		if d.check() != nil {
			return
		}
		err := d.unlessStalled(ctx, func(ctx context.Context) error { return run(ctx, time.Now()) })
		// A failed, full or stalled disk has been logged already.
		if err != nil && d.check() == nil && !d.isFull() && !errors.Is(err, ErrClosed) && !errors.Is(err, ErrStalled) {
			d.logger.Warn("a background task failed and will be tried again", "task", name, "error", err)
		}
	}})
}

func (d *directory) flushDue(ctx context.Context, now time.Time) (err error) {
	for _, l := range d.logList() {
		if ctx.Err() == nil {
			err = errors.Join(err, l.flushIfDue(now))
		}
	}
	return err
}

func (d *directory) expireProducers(_ context.Context, now time.Time) error {
	crowded := d.engine.producers.Reached()
	for _, l := range d.logList() {
		l.expireProducers(now)
		if crowded {
			l.forgetProducersIdleSince(now.Add(-producers.LongestRetry))
		}
	}
	return nil
}

func (e *Engine) expireProducersSoon() {
	for _, d := range e.dirs {
		d.wake(&d.producerExpirer)
	}
}
