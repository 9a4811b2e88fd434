package compact

import (
	"sync"
	"time"
)

const maxRetryDoublings = 8

// State is how far a log has been compacted. It is safe for concurrent use.
type State struct {
	Purges PurgeGuard

	mu sync.Mutex // Nothing is locked under it.
	progressMade
}

type progressMade struct {
	cleanedTo int64 // Below it no key occurs twice.
	// horizonMs is when a tombstone or marker next falls due for removal, or 0 if none is known.
	horizonMs int64
	// sparedTo is the offset after the last record that was due for removal but had to stay, or 0.
	sparedTo int64
	failure  error
	failures int
	retryAt  time.Time
}

func (s *State) get() progressMade {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.progressMade
}

func (s *State) set(p progressMade) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.progressMade = p
}

// Restore starts over from a checkpoint, for a log that begins at start.
func (s *State) Restore(cleanedTo, start int64, deleteRetention time.Duration) {
	p := progressMade{cleanedTo: cleanedTo}
	if cleanedTo > start {
		// Horizons are known only from a pass. None that is set can lie later than this.
		p.horizonMs = time.Now().UnixMilli() + deleteRetention.Milliseconds()
	}
	s.set(p)
}

// CleanedTo returns the offset below which no key occurs twice.
func (s *State) CleanedTo() int64 { return s.get().cleanedTo }

// Truncate follows a truncation of the log.
func (s *State) Truncate(end int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanedTo = min(s.cleanedTo, end)
}

// Fail notes that a pass has failed, and returns the pause before the next, which doubles each time.
func (s *State) Fail(err error, backoff time.Duration) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	pause := backoff << min(s.failures, maxRetryDoublings)
	s.failure, s.retryAt = err, time.Now().Add(pause)
	s.failures++
	return pause
}

// Failure returns why the last pass failed, or nil, and when to try again.
func (s *State) Failure() (retryAt time.Time, err error) {
	p := s.get()
	return p.retryAt, p.failure
}
