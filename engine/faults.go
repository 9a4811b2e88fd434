package engine

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/health"
	"github.com/millrace-broker/millrace/internal/kafka"
)

// Fault is one thing that is wrong with a directory or a log.
type Fault = health.Fault

// Faults yields what is wrong now, in no order. A directory that is offline stands for its logs.
// It waits neither for a disk, nor for a lock that is held while one is used.
func (e *Engine) Faults() iter.Seq[Fault] {
	return func(yield func(Fault) bool) {
		e.mu.RLock()
		logs, absent := slices.Collect(maps.Values(e.current)), maps.Clone(e.absent)
		e.mu.RUnlock()
		for _, d := range e.dirs {
			if !yieldEach(yield, d.faults()) {
				return
			}
		}
		for p, a := range absent {
			if a.damaged && !yield(Fault{Kind: health.SetAside, Dir: a.dir.path, Partition: &p, Cause: a.err.Error()}) {
				return
			}
		}
		for _, l := range logs {
			if l.dir.check() == nil && !yieldEach(yield, l.faults()) {
				return
			}
		}
	}
}

func yieldEach(yield func(Fault) bool, faults []Fault) bool {
	return !slices.ContainsFunc(faults, func(f Fault) bool { return !yield(f) })
}

func (d *directory) faults() (faults []Fault) {
	add := func(kind health.Kind, cause string) {
		faults = append(faults, Fault{Kind: kind, Dir: d.path, Cause: cause})
	}
	if err := d.check(); err != nil {
		add(health.DirOffline, err.Error())
		return faults
	}
	if stalled := d.stalledFor(); stalled > 0 {
		add(health.Stalled, fmt.Sprint("the disk has not answered for ", stalled.Round(time.Second)))
	}
	if d.isFull() {
		add(health.DiskFull, "producers are refused until space returns")
	}
	return faults
}

func (l *Log) faults() (faults []Fault) {
	add := func(kind health.Kind, offsets *kafka.Span, cause string) {
		faults = append(faults, Fault{Kind: kind, Dir: l.dir.path, Partition: new(l.partition), Offsets: offsets, Cause: cause})
	}
	switch err := l.check(); {
	case errors.Is(err, ErrClosed):
		return nil
	case errors.Is(err, ErrOffline):
		add(health.Abandoned, nil, err.Error())
		return faults
	case err != nil:
		add(health.Offline, nil, err.Error())
		return faults
	}
	for _, d := range l.Damage() {
		add(health.Damaged, &kafka.Span{First: d.From, Last: max(d.From, d.To-1)}, d.Cause)
	}
	if l.incomplete {
		add(health.Incomplete, nil, "a repair has cut records from its log, or files were removed")
	}
	if lostTo, end := l.Replica().Shortfall().HighWatermark, l.Bounds().End; end < lostTo {
		add(health.Short, &kafka.Span{First: end, Last: lostTo - 1}, "its log has lost committed records from its end")
	}
	if err := l.damage.scrub.Failure(); err != nil {
		add(health.Unscrubbed, nil, err.Error())
	}
	if err := l.CompactionError(); err != nil && l.config.Load().Compact {
		add(health.Uncleanable, nil, err.Error())
	}
	return faults
}
