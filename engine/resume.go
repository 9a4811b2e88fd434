package engine

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-broker/millrace/engine/internal/flush"
	"github.com/millrace-broker/millrace/engine/internal/resume"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/vfs"
)

const (
	// resumeCheckWork is how much is appended between two looks at the logs' backlogs.
	resumeCheckWork = resume.LogBudget / 4
	// parallelResumePoints lets the points keep up with many logs on a disk whose syncs are slow.
	parallelResumePoints = 8
)

// resumers are the directories' tasks that save resume points. Appends wake them, so quiet logs cost nothing.
type resumers struct {
	jobs []*sched.Job // Fixed once the engine runs.
	work atomic.Int64 // Of all appends so far.
}

func (r *resumers) appended(work int64) {
	if r.work.Add(work)%resumeCheckWork < work {
		r.wake()
	}
}

func (r *resumers) wake() {
	for _, j := range r.jobs {
		j.Wake()
	}
}

// addBacklog counts an append towards the log's next resume point.
func (l *Log) addBacklog(bytes, batches int64) {
	work := resume.Work(bytes, batches)
	l.local.Resume.Add(work)
	l.dir.engine.resumers.appended(work)
}

// saveResumePoints bounds what recovery would have to check after a crash.
func (d *directory) saveResumePoints(ctx context.Context, _ time.Time) error {
	backlog := func(l *Log) *resume.Backlog { return &l.local.Resume.Backlog }
	var group errgroup.Group
	group.SetLimit(parallelResumePoints)
	for _, l := range resume.Due(d.logList(), backlog, resume.TotalBudget/int64(len(d.engine.dirs))) {
		// A point syncs its log, which would slow a burst that need not wait for the disk.
		if ctx.Err() == nil && (l.config.Load().durable() || !d.writeBacks.inBurst.Load()) {
			group.Go(l.saveResumePoint)
		}
	}
	return group.Wait()
}

// saveResumePoint holds up appends only while it looks at the log, and acknowledgements only while it syncs the batches.
func (l *Log) saveResumePoint() error {
	l.local.Resume.Lock()
	defer l.local.Resume.Unlock()
	if l.check() != nil {
		return nil
	}
	l.appendMu.Lock()
	work := l.local.Resume.Work()
	point, indexes, err := l.local.DraftResumePoint()
	l.appendMu.Unlock()

	if point != nil {
		err = l.commitResumePoint(point, indexes)
	}
	if err == nil {
		l.local.Resume.Add(-work)
	}
	return l.dir.fault(err)
}

func (l *Log) commitResumePoint(point *resume.Point, indexes *vfs.Commit) error {
	if err := l.syncSegments(point.End); err != nil {
		return err
	}
	if err := l.flushSideFiles(); err != nil {
		return err
	}
	if err := indexes.Run(); errors.Is(err, fs.ErrNotExist) {
		return nil // The segment has been rolled since, and deleted or compacted.
	} else if err != nil {
		return err
	}
	return l.local.Resume.Save(point)
}

// flushSideFiles completes the rolled segments and the leader epochs. As a rule it finds nothing to do.
func (l *Log) flushSideFiles() error {
	l.local.Flusher.Begin(flush.Everything)
	defer l.local.Flusher.End()
	if err := l.check(); err != nil {
		return err
	}
	defer l.noteSynced()
	plan := l.local.Flusher.PlanSideFiles()
	return l.readFault(cmp.Or(plan.Run(), plan.Incomplete))
}
