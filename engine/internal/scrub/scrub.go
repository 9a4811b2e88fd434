// Package scrub finds damage before a consumer does. A [Scrubber] reads the logs of one directory from the
// disk, a little at a time, and checks every batch, that each segment is all there, and the indexes.
//
// It holds no lock of a log while it reads, so retention, compaction and truncation go on. What it finds
// counts only if the segment's version has not changed meanwhile, and that is for the [Log] to judge.
// A [Patch] gathers what another replica has in place of a hole.
package scrub

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// Log is what a Scrubber needs of a log. Values are comparable.
type Log interface {
	Partition() kafka.Partition
	State() *State
	// End returns the offset of the next record.
	End() int64
	// Target returns the segment that holds offset, or the first if that is deleted. It fails if the log is out of service.
	Target(offset int64) (Target, error)
	// Report acts on the outcome of a check, or fails with ErrChanged.
	Report(Target, Findings) error
}

// ErrChanged means that a segment has changed since its check began, and has to be checked again.
var ErrChanged = errors.New("the segment has changed meanwhile")

// Options configure a Scrubber.
type Options struct {
	FS     vfs.FS
	Dir    string
	Logger *slog.Logger
	// Logs lists those of the directory that are in service.
	Logs func() []Log
	// Interval is from the beginning of one routine pass over a log to the next. If it is negative there are none.
	Interval       time.Duration
	BytesPerSecond int64
}

const (
	// stepBytes is how much a step reads between two pauses, unless those would be shorter than minPause.
	stepBytes = 128 << 10
	minPause  = 5 * time.Millisecond
	// hurriedBytes is how much a step reads where damage is likely. No pause follows, but other tasks get their turn.
	hurriedBytes = 8 << 20
	// After a suspicion that led to nothing, the next waits falseAlarmFactor times as long as it took, and minCalm more.
	falseAlarmFactor = 9
	minCalm          = 100 * time.Millisecond

	// settleTime keeps routine passes out of the way of a broker that has just started.
	settleTime   = time.Minute
	retryDelay   = 10 * time.Second
	saveInterval = 30 * time.Second
)

// Scrubber scrubs one directory. Suspect and Request may be called by any goroutine, the rest by one at a time.
type Scrubber struct {
	opts    Options
	started time.Time

	mu        sync.Mutex // Nothing is locked under it.
	suspects  []suspect  // Oldest first, and each once.
	suspected map[suspect]bool
	reorder   bool // A pass has been requested since queue was made.

	queue   []Log // The first is being scrubbed.
	routine *job  // Of that log, or nil.
	urgent  *job  // Of a suspect, or nil.
	// No read of either kind is made before these.
	routineAt, urgentAt time.Time

	rechecks rechecks

	saved   time.Time
	unsaved bool
}

type suspect struct {
	log  Log
	base int64
}

// job is a check on behalf of a log.
type job struct {
	check
	log   Log
	began time.Time
}

// New returns a Scrubber, and does not touch the disk.
func New(opts Options) *Scrubber {
	return &Scrubber{opts: opts, suspected: map[suspect]bool{}, rechecks: rechecks{}}
}

// Start takes up the passes that the last process left. It comes before the first Step.
func (s *Scrubber) Start() {
	s.started, s.saved = time.Now(), time.Now()
	data, _ := logdir.ReadText(s.opts.FS, s.checkpointPath()) // Without it, all passes start over.
	saved := decodeProgress(data, s.started)
	for _, l := range s.opts.Logs() {
		l.State().change(func() { l.State().progress = saved[l.Partition()] })
	}
}

// Suspect has the segment that begins at base checked ahead of all else, and without pauses.
func (s *Scrubber) Suspect(l Log, base int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if key := (suspect{l, base}); !s.suspected[key] {
		s.suspected[key] = true
		s.suspects = append(s.suspects, key)
	}
}

// Request has a whole log checked ahead of the routine passes.
func (s *Scrubber) Request(l Log) {
	l.State().change(func() { l.State().requested = true })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reorder = true
}

// Step does a little work, if any is due. If there is more, it says how long to wait before the next call.
func (s *Scrubber) Step(ctx context.Context) (pause time.Duration, more bool) {
	for _, due := range s.rechecks.takeDue() {
		s.Suspect(due.log, due.base)
	}
	suspectsLeft := s.beginSuspect()
	if s.urgent != nil {
		s.stepUrgent(ctx)
		return 0, true
	}
	more = time.Now().Before(s.routineAt) || s.stepRoutine(ctx)
	if s.unsaved && time.Since(s.saved) >= saveInterval {
		s.save()
	}
	if suspectsLeft && (!more || s.urgentAt.Before(s.routineAt)) {
		return time.Until(s.urgentAt), true
	}
	return time.Until(s.routineAt), more
}

// beginSuspect takes up the next one if it may, and reports whether any had to wait.
func (s *Scrubber) beginSuspect() (waiting bool) {
	for s.urgent == nil {
		s.mu.Lock()
		if len(s.suspects) == 0 || time.Now().Before(s.urgentAt) {
			defer s.mu.Unlock()
			return len(s.suspects) > 0
		}
		next := s.suspects[0]
		s.suspects = s.suspects[1:]
		delete(s.suspected, next)
		s.mu.Unlock()
		s.urgent = s.newJob(next.log, next.base)
		if s.urgent == nil || s.urgent.File.Base != next.base {
			s.rechecks.forget(next)
		}
	}
	return false
}

// newJob returns nil if the log is out of service.
func (s *Scrubber) newJob(l Log, offset int64) *job {
	t, err := l.Target(offset)
	if err != nil {
		return nil
	}
	return &job{check: check{Target: t, disk: &uncached{FS: s.opts.FS}}, log: l, began: time.Now()}
}

func (s *Scrubber) stepUrgent(ctx context.Context) {
	j := s.urgent
	known := j.Segment.Holes()
	done, err := s.advance(ctx, j, hurriedBytes)
	if !done {
		return
	}
	s.urgent = nil
	switch {
	case errors.Is(err, ErrChanged):
		s.Suspect(j.log, j.File.Base)
	case passes(ctx, err):
		s.Suspect(j.log, j.File.Base)
		s.urgentAt = time.Now().Add(retryDelay)
	case err != nil, slices.Equal(known, j.found.Holes):
		s.urgentAt = time.Now().Add(falseAlarmFactor*time.Since(j.began) + minCalm)
	}
}

// stepRoutine reports whether there was anything to do.
func (s *Scrubber) stepRoutine(ctx context.Context) bool {
	if !s.beginRoutine() {
		return false
	}
	j, now := s.routine, time.Now()
	bytes, paced := max(stepBytes, s.opts.BytesPerSecond/int64(time.Second/minPause)), true
	if len(j.found.Holes) > len(j.Segment.Holes()) { // It is not reported before the segment's end.
		bytes, paced = hurriedBytes, false
	}
	before := j.disk.cost
	done, err := s.advance(ctx, j, bytes)
	if paced { // A search past damage can read far more, and is not made up for.
		seconds := float64(min(j.disk.cost-before, hurriedBytes+bytes)) / float64(s.opts.BytesPerSecond)
		s.routineAt = now.Add(time.Duration(seconds * float64(time.Second)))
	}
	if !done {
		return true
	}
	s.routine = nil
	switch state := j.log.State(); {
	case errors.Is(err, ErrChanged):
	case passes(ctx, err):
		state.change(func() { state.retryAt = now.Add(retryDelay) })
		s.queue = s.queue[1:]
	default:
		s.unsaved = true
		if state.advance(j.Next) {
			s.queue = s.queue[1:]
		}
	}
	return true
}

// beginRoutine makes sure of a job, if any log needs one.
func (s *Scrubber) beginRoutine() bool {
	s.mu.Lock()
	reorder := s.reorder
	s.reorder = false
	s.mu.Unlock()
	if reorder || len(s.queue) == 0 {
		s.queue = s.dueLogs()
	}
	for ; len(s.queue) > 0; s.queue = s.queue[1:] {
		l := s.queue[0]
		offset, restarted := l.State().resume(time.Now(), l.End())
		if s.routine != nil && (restarted || s.routine.log != l) {
			s.dropRoutine()
		}
		if s.routine == nil {
			s.routine = s.newJob(l, offset)
		}
		if s.routine != nil {
			return true
		}
	}
	s.dropRoutine()
	return false
}

func (s *Scrubber) dropRoutine() {
	if s.routine != nil {
		s.routine.close()
		s.routine = nil
	}
}

// dueLogs returns those that need a pass: the requested ones, then any that is half done, then the longest overdue.
func (s *Scrubber) dueLogs() []Log {
	type candidate struct {
		log Log
		priority
		Progress
	}
	now := time.Now()
	routine := s.opts.Interval > 0 && now.Sub(s.started) >= min(s.opts.Interval, settleTime)
	var candidates []candidate
	for _, l := range s.opts.Logs() {
		if p := l.State().priority(now, now.Add(-s.opts.Interval), routine); p != notDue {
			candidates = append(candidates, candidate{l, p, l.State().Progress()})
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.priority, b.priority), b.Began.Compare(a.Began), a.Scrubbed.Compare(b.Scrubbed),
			a.log.Partition().Compare(b.log.Partition()))
	})
	logs := make([]Log, len(candidates))
	for i, c := range candidates {
		logs[i] = c.log
	}
	return logs
}

// advance reads on. If that ends the job, it reports the outcome to the log.
func (s *Scrubber) advance(ctx context.Context, j *job, bytes int64) (done bool, err error) {
	if done, err = j.advance(ctx, bytes); !done {
		return false, nil
	}
	j.close()
	if err == nil {
		err = j.log.Report(j.Target, j.found)
	} else if j.Segment.Version() != j.Version {
		err = ErrChanged
	}
	if errors.Is(err, ErrChanged) || ctx.Err() != nil {
		return true, err
	}
	if err != nil {
		s.opts.Logger.Warn("a segment could not be scrubbed, and will be tried again", "segment", j.File.Path, "error", err)
	}
	if !passes(ctx, err) {
		s.noteOutcome(j, err)
	}
	return true, err
}

// passes reports whether an error says nothing of the segment, so that a pass waits and does not go on without it.
func passes(ctx context.Context, err error) bool {
	return err != nil && (ctx.Err() != nil || vfs.IsExhausted(err))
}

// noteOutcome has a segment checked again if it could not be, or if its holes may come from a passing error.
func (s *Scrubber) noteOutcome(j *job, err error) {
	key := suspect{j.log, j.File.Base}
	if err == nil && (!j.disk.blamed || len(j.found.Holes) == 0) {
		s.rechecks.forget(key)
		return
	}
	j.log.State().setFailure(key.base, err)
	s.rechecks.postpone(key)
}

// Close releases the files that are being read. If asked, it saves how far the passes have come.
func (s *Scrubber) Close(save bool) {
	s.dropRoutine()
	if s.urgent != nil {
		s.urgent.close()
		s.urgent = nil
	}
	if save && s.unsaved {
		s.save()
	}
}

// save syncs nothing and ignores errors: the file only spares work.
func (s *Scrubber) save() {
	s.saved = time.Now()
	s.unsaved = vfs.WriteFile(s.opts.FS, s.checkpointPath(), encodeProgress(s.opts.Logs())) != nil
}

func (s *Scrubber) checkpointPath() string { return filepath.Join(s.opts.Dir, logdir.ScrubCheckpoint) }
