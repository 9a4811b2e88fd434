package engine

import (
	"cmp"
	"time"
)

// ScrubStatus is how scrubbing stands in all directories.
type ScrubStatus struct {
	// Found and Mended count damaged stretches, since the engine was opened.
	Found, Mended int64
	// OldestPass is how long ago the last complete check began, in the log where that is longest.
	// A log that has had none counts from the first call that saw it.
	OldestPass time.Duration
}

// ScrubStatus never waits for a disk.
func (e *Engine) ScrubStatus() (s ScrubStatus) {
	now := time.Now()
	for _, d := range e.dirs {
		s.Found += d.scrubbing.found.Load()
		s.Mended += d.scrubbing.mended.Load()
	}
	for _, l := range e.Logs() {
		l.damage.firstSeen.CompareAndSwap(nil, &now)
		s.OldestPass = max(s.OldestPass, now.Sub(cmp.Or(l.Scrubbed(), *l.damage.firstSeen.Load())))
	}
	return s
}

// Scrubbing reports whether a check that Scrub has asked for is yet to end.
func (l *Log) Scrubbing() bool { return l.damage.scrub.Wanted() }
