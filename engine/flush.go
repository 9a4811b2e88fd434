package engine

import (
	"cmp"
	"fmt"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/flush"
)

// Sync returns once the offsets below end are on disk. Callers that wait at the
// same time share one fsync, and appends go on meanwhile.
func (l *Log) Sync(end int64) error {
	if !l.local.Flusher.Begin(end) {
		l.follow() // Whoever synced may not have got to that yet.
		return nil
	}
	defer l.local.Flusher.End()
	if err := l.flush(true); err != nil {
		return err
	}
	if reached := l.Bounds().End; reached < end {
		return fmt.Errorf("%w: cannot sync %s up to %d, as it ends at %d", ErrOffsetOutOfRange, l.partition, end, reached)
	}
	return nil
}

// flushRolled syncs the segments that have been rolled.
func (l *Log) flushRolled() error { return l.flushInTurn(false) }

// flushIfDue is the background's share of syncing.
func (l *Log) flushIfDue(now time.Time) error {
	flusher := l.local.Flusher
	overdue := flusher.Overdue(l.Bounds().End, l.config.Load().FlushInterval, now)
	if !overdue && !flusher.RolledBelow(flush.Everything) || l.check() != nil {
		return nil
	}
	return l.flushInTurn(overdue)
}

func (l *Log) flushInTurn(withActive bool) error {
	l.local.Flusher.Begin(flush.Everything)
	defer l.local.Flusher.End()
	return l.flush(withActive)
}

// flush syncs the rolled segments, and the active one if asked. The caller has the turn
// to sync, and so a failure takes the directory offline before anybody can try again.
func (l *Log) flush(withActive bool) error {
	if err := l.check(); err != nil || !withActive && !l.local.Flusher.Behind() {
		return err
	}
	if report := l.dir.engine.opts.OnSync; report != nil {
		defer func(began time.Time) { report(time.Since(began)) }(time.Now())
	}
	defer l.follow()
	return l.dir.fault(l.local.Flusher.Flush(withActive))
}

// seal needs the log exclusively. It leaves the files as a clean stop does.
func (l *Log) seal() error {
	plan := l.local.Flusher.PlanSeal()
	return l.dir.fault(cmp.Or(plan.Run(), plan.Incomplete))
}
