package engine

import (
	"time"

	"github.com/millrace-broker/millrace/engine/internal/flush"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// makeRoom reports whether b can go in the active segment after pending bytes
// that are yet to be written. If there are none it rolls as needed, and b fits.
func (l *Log) makeRoom(b batch.Batch, pending int64, config *Config, now time.Time) (fits bool, err error) {
	due, err := l.local.Segments.RollDue(b, pending, config.rollPolicy(), now)
	if err != nil || !due || pending > 0 {
		return !due, l.dir.fault(err)
	}
	if b.LastOffset()-l.end <= segment.MaxSpan {
		return true, l.roll(l.end)
	}
	// A compacted leader has skipped more offsets than a segment can span.
	// Recovery would take the gap for lost data, unless what precedes it is flushed.
	base := b.BaseOffset()
	if b.Magic() < 2 {
		base = b.LastOffset() - segment.MaxSpan // A wrapper does not tell where it begins.
	}
	if err := l.roll(base); err != nil {
		return false, err
	}
	return true, l.flushRolled()
}

// rollIfAged closes a segment that has outlived its time although nothing is being appended.
func (l *Log) rollIfAged(now time.Time) error {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	if !l.local.Segments.AgedOut(l.config.Load().rollPolicy(), now) {
		return nil
	}
	return l.roll(l.end)
}

// closeIfAged is rollIfAged that leaves no rolled segment unflushed.
func (l *Log) closeIfAged(now time.Time) error {
	if err := l.rollIfAged(now); err != nil || !l.local.Flusher.RolledBelow(flush.Everything) {
		return err
	}
	return l.flushRolled()
}

// roll starts a new segment. The old one is synced in the background.
func (l *Log) roll(base int64) error {
	if err := l.local.Roll(base); err != nil {
		return l.readFault(err)
	}
	l.mu.Lock()
	if base > l.end {
		l.durable.unjournaledTo = base
	}
	l.end = base
	l.mu.Unlock()
	l.dir.flushSoon()
	return nil
}
