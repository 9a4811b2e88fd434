package scrub

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// Progress is how far a log has been scrubbed.
type Progress struct {
	// Scrubbed is when the last complete pass began, and Began when the present one did. Either may be zero.
	Scrubbed, Began time.Time
	// The present pass has checked the segments below Next, and ends at Until, where the log ended when it began.
	Next, Until int64
}

// State is a log's part in scrubbing. It is safe for concurrent use.
type State struct {
	mu       sync.Mutex // Nothing is locked under it.
	progress Progress
	// requested means that somebody has asked for a pass. It takes one that begins later to answer that.
	requested bool
	urgent    bool      // The present pass is such an answer.
	retryAt   time.Time // After a shortage.
	// failures has, by base offset, why segments could not be checked.
	failures map[int64]error
}

// Progress returns how far the log has been scrubbed.
func (s *State) Progress() Progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.progress
}

// Wanted reports whether a pass that was asked for is yet to end.
func (s *State) Wanted() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requested || s.urgent
}

// Failure says why the first of the segments that could not be checked could not. It is nil if there are none.
func (s *State) Failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.failures) == 0 {
		return nil
	}
	return s.failures[slices.Min(slices.Collect(maps.Keys(s.failures)))]
}

// setFailure takes nil for a segment that has been checked, or is gone.
func (s *State) setFailure(base int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		delete(s.failures, base)
		return
	}
	if s.failures == nil {
		s.failures = map[int64]error{}
	}
	s.failures[base] = err
}

func (s *State) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
}

// priority orders the logs that need a pass.
type priority int

const (
	wanted priority = iota
	begun
	due
	notDue
)

// priority takes the time before which a pass counts as too long ago, and whether routine passes are made.
func (s *State) priority(now, stale time.Time, routine bool) priority {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case now.Before(s.retryAt):
		return notDue
	case s.urgent || s.requested:
		return wanted
	case routine && !s.progress.Began.IsZero():
		return begun
	case routine && !s.progress.Scrubbed.After(stale):
		return due
	}
	return notDue
}

// resume returns the offset to go on from. It begins a pass unless one is under way that will do.
// One that was asked for is never begun again, or frequent requests would keep it from ending.
func (s *State) resume(now time.Time, logEnd int64) (next int64, began bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	began = s.progress.Began.IsZero() || s.requested && !s.urgent
	if began {
		s.progress = Progress{Scrubbed: s.progress.Scrubbed, Began: now, Until: logEnd}
		s.urgent, s.requested = s.requested, false
	}
	return s.progress.Next, began
}

// advance notes that the segments below next have been checked, and reports whether that ends the pass.
func (s *State) advance(next int64) (ended bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.progress.Next = next
	if next < s.progress.Until {
		return false
	}
	s.progress, s.urgent = Progress{Scrubbed: s.progress.Began}, false
	return true
}
