package isr

import "time"

// CallRoll asks every follower to show that it still follows this leader. Later calls have higher numbers.
func (l *Leader) CallRoll(number uint64, now time.Time) {
	for i := range l.followers {
		if f := &l.followers[i]; !l.Unanswered(f) {
			f.calledAt = now
		}
	}
	l.rollCall = max(l.rollCall, number)
}

// Answer records that a follower sent a fetch after the call of that number, and reports whether that is news.
func (f *Follower) Answer(number uint64, now time.Time) bool {
	if number <= f.answered {
		return false
	}
	f.answered, f.calledAt = number, now
	return true
}

// Unanswered reports whether a follower has yet to answer the latest call.
func (l *Leader) Unanswered(f *Follower) bool { return f.answered < l.rollCall }

// AllPresent reports whether every follower that the controller could have
// elected has answered a call, and holds everything before end.
func (l *Leader) AllPresent(number uint64, end int64) bool {
	for i := range l.followers {
		if f := &l.followers[i]; (f.answered < number || f.End < end) && (l.InSync(f.ID) || l.proposes(f.ID)) {
			return false
		}
	}
	return true
}
