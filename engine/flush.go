package engine

import (
	"cmp"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/flush"
)

// syncSegments returns once the segments themselves have the offsets below end on disk.
func (l *Log) syncSegments(end int64) error {
	if !l.local.Flusher.Begin(end) {
		l.noteSynced() // Whoever synced may not have got to that yet.
		return nil
	}
	defer l.local.Flusher.End()
	if l.config.Load().durable() && l.durable.token == 0 && l.check() == nil {
		return l.joinJournal()
	}
	return l.flush(true)
}

// flushRolled syncs the segments that have been rolled.
func (l *Log) flushRolled() error { return l.flushInTurn(false) }

// flushIfDue is the background's share of syncing.
func (l *Log) flushIfDue(now time.Time) error {
	l.StartSync() // In case the last attempt failed, or nobody asked.
	flusher := l.local.Flusher
	overdue := flusher.Overdue(l.Bounds().End, l.config.Load().FlushInterval, now)
	if !overdue && !flusher.RolledBelow(flush.Everything) || l.check() != nil {
		return nil
	}
	return l.flushInTurn(overdue)
}

func (l *Log) flushInTurn(withActive bool) error {
	return l.inTurn(func() error { return l.flush(withActive) })
}

// inTurn runs work with the turn to sync.
func (l *Log) inTurn(work func() error) error {
	l.local.Flusher.Begin(flush.Everything)
	defer l.local.Flusher.End()
	return work()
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
	defer l.noteSynced()
	return l.readFault(l.local.Flusher.Flush(withActive))
}

// seal needs the log exclusively. It leaves the files as a clean stop does.
func (l *Log) seal() error {
	plan := l.local.Flusher.PlanSeal()
	return l.readFault(cmp.Or(plan.Run(), plan.Incomplete))
}
