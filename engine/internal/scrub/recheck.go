package scrub

import "time"

// The pauses before a segment is checked again double from retryDelay to maxRecheckDelay.
const maxRecheckDelay = time.Hour

// rechecks has the segments whose last check met an error of the disk or the system, as that may pass.
type rechecks map[suspect]recheck

type recheck struct {
	at    time.Time // Zero once it has been handed out.
	delay time.Duration
}

// postpone has a segment checked again, after twice the last pause.
func (r rechecks) postpone(key suspect) {
	delay := min(max(2*r[key].delay, retryDelay), maxRecheckDelay)
	r[key] = recheck{at: time.Now().Add(delay), delay: delay}
}

// forget is for a segment that has been read without such an error, or is gone.
func (r rechecks) forget(key suspect) {
	delete(r, key)
	key.log.State().setFailure(key.base, nil)
}

// takeDue hands out each segment whose pause is over, once.
func (r rechecks) takeDue() (due []suspect) {
	now := time.Now()
	for key, next := range r {
		if !next.at.IsZero() && !now.Before(next.at) {
			r[key] = recheck{delay: next.delay}
			due = append(due, key)
		}
	}
	return due
}
