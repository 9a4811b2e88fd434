package engine

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/scrub"
	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/segment"
)

// TaskScrub is the name of the tasks that scrub, for Scheduler.RunNow. Each run reads only a little.
const TaskScrub = "log-scrub"

const (
	taskDamageList = "damage-list"
	// scrubPoll is how often an idle scrubber looks for a log that is due.
	scrubPoll = time.Second
)

// Scrub has the logs of these partitions, or else all, checked now, at Options.ScrubBytesPerSecond. It does not wait.
func (e *Engine) Scrub(partitions ...Partition) {
	if len(partitions) == 0 {
		for _, l := range e.Logs() {
			l.dir.scrubbing.request(l)
		}
	}
	for _, p := range partitions {
		if l, err := e.Log(p); err == nil {
			l.dir.scrubbing.request(l)
		}
	}
}

// Scrubbed returns when the last complete check of the log began, or the zero time. Damage has what that found.
func (l *Log) Scrubbed() time.Time { return l.damage.scrub.Progress().Scrubbed }

// Suspect has the segment that holds offset checked soon, unless the offset is known to be damaged. It never blocks.
// Suspicions that lead to nothing get a tenth of the disk's time at most.
func (l Replica) Suspect(offset int64) {
	if !slices.ContainsFunc(l.Damage(), func(d Damage) bool { return d.From <= offset && offset < d.To }) {
		list := l.list()
		i := list.Index(offset)
		for i+1 < len(list) && list[i].End() <= offset { // A read there is served from a later segment.
			i++
		}
		l.suspectSegment(list[i].Base())
	}
}

func (l Replica) suspectSegment(base int64) {
	l.dir.scrubbing.Suspect(scrubbedLog(l), base)
	l.dir.scrubbing.wake()
}

// scrubbing is a directory's scrubber, and the task that drives it. The task gives up its worker for each pause.
type scrubbing struct {
	*scrub.Scrubber
	job atomic.Pointer[sched.Job]
	// These count damaged stretches.
	found, mended atomic.Int64
}

func (d *directory) newScrubber() *scrub.Scrubber {
	opts := &d.engine.opts
	return scrub.New(scrub.Options{
		FS: d.fs, Dir: d.path, Logger: d.logger, Logs: d.scrubbedLogs,
		Interval: opts.ScrubInterval, BytesPerSecond: opts.ScrubBytesPerSecond,
	})
}

func (d *directory) startScrubbing() {
	s := &d.scrubbing
	s.Start()
	var pauseEnd *time.Timer
	s.job.Store(d.every(TaskScrub, scrubPoll, scrubPoll, func(ctx context.Context, _ time.Time) error {
		if pauseEnd != nil {
			pauseEnd.Stop()
		}
		if pause, more := s.Step(ctx); more {
			pauseEnd = time.AfterFunc(pause, s.wake)
		}
		return nil
	}))
	d.every(taskDamageList, 0, scrubPoll, d.publishDamage)
}

func (s *scrubbing) request(l *Log) {
	s.Request(scrubbedLog{l})
	s.wake()
}

func (s *scrubbing) wake() {
	if j := s.job.Load(); j != nil {
		j.Wake()
	}
}

// scrubbedLogs leaves out the future logs, which were checked as they were copied.
func (d *directory) scrubbedLogs() (logs []scrub.Log) {
	for _, l := range d.logList() {
		if d.engine.Future(l.partition) != l {
			logs = append(logs, scrubbedLog{l})
		}
	}
	return logs
}

// scrubbedLog is a log as a scrub.Log.
type scrubbedLog struct{ *Log }

func (l scrubbedLog) State() *scrub.State { return &l.damage.scrub }

func (l scrubbedLog) End() int64 { return l.Bounds().End }

func (l scrubbedLog) Target(offset int64) (t scrub.Target, err error) {
	_, err = l.readOnce(func(list segments.List, bounds Bounds) (*segment.Segment, error) {
		t = scrub.NewTarget(list, list.Index(max(offset, bounds.Start)))
		if l.dir.engine.opts.Replicated { // Otherwise nothing makes the epochs rise.
			t.Epochs, t.EpochsSureFrom = l.local.Epochs.Sure()
			t.EpochsEnd = bounds.End // An append reaches its segment first.
		}
		return nil, nil
	})
	return t, err
}

// isCurrent needs the log's upkeep.
func (l scrubbedLog) isCurrent(t scrub.Target) bool {
	return l.check() == nil && l.list().At(t.File.Base) == t.Segment && t.Segment.Version() == t.Version
}

func (l scrubbedLog) Report(t scrub.Target, found scrub.Findings) error {
	if found.Clean() && len(t.Segment.Holes()) == 0 {
		return nil
	}
	return l.exclusively(func() error {
		if !l.isCurrent(t) {
			return scrub.ErrChanged
		}
		if err := l.checkPresent(); err != nil {
			return err
		}
		err := l.setHoles(t.Segment, found)
		if err == nil && found.BadIndex != nil {
			err = l.rebuildIndex(t.Segment, found.BadIndex)
		}
		if err == nil && found.BadAborts != nil {
			err = l.rebuildAborts(t.Segment, found.BadAborts)
		}
		if !errors.Is(err, scrub.ErrChanged) {
			err = l.readFault(err)
		}
		return errors.Join(err, l.publishDamage())
	})
}

// setHoles needs the log exclusively.
func (l scrubbedLog) setHoles(s *segment.Segment, found scrub.Findings) error {
	for i, h := range found.Holes {
		for _, known := range s.Holes() {
			if h.Cause = known.Cause; h == known {
				found.Holes[i] = known // The first cause says most: a file that was cut now seems to hold zeros.
			}
		}
	}
	if !found.Short && slices.Equal(found.Holes, s.Holes()) {
		return nil
	}
	err := l.local.Segments.WithoutReaders(func() error {
		if found.Short {
			saved, err := s.Restore(logdir.DraftStage)
			if err != nil {
				return err
			}
			if saved {
				l.local.Logger.Warn("a segment's file was removed, and has been written again from a descriptor", "segment", s.Path())
				return scrub.ErrChanged
			}
		}
		s.SetHoles(found.Holes)
		if len(found.Holes) > 0 {
			l.damage.unsealed.Store(true) // In case the next step fails.
		}
		if !found.Short {
			return nil
		}
		_, err := s.Reindex(l.config.Load().IndexIntervalBytes) // Its indexes may have gone with it.
		return err
	})
	if err != nil || len(found.Holes) == 0 {
		return err
	}
	return ignoreFull(l.sealAboveHoles())
}
