package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-broker/millrace/internal/vfs"
)

// finishInterval is how often an interrupted change is tried again.
const finishInterval = time.Second

// interruption is why a log takes no calls while it is half changed for want of descriptors or space.
// It matches its cause, so callers retry as they do after any such error.
type interruption struct {
	partition Partition
	cause     error
	left      []func() error // The steps still to do, from the one that failed.
}

func (i *interruption) Error() string {
	return fmt.Sprintf("%s waits to finish a change: %s", i.partition, i.cause)
}

func (i *interruption) Unwrap() error { return i.cause }

// IsShortage reports whether err is for want of space, descriptors or memory, so that a later attempt may succeed.
func IsShortage(err error) bool {
	return !errors.Is(err, ErrOffline) && (errors.Is(err, ErrDiskFull) || vfs.IsExhausted(err))
}

// carryOut runs the steps of a change that cannot be undone. If a shortage stops one, the log is out of service until
// finishInterrupted has repeated that step and done the rest. Any other error abandons the log.
//
// The caller holds the log's upkeep. A step must be safe to repeat, must not check that the log is in service,
// and must not take a lock that exclusively does.
func (l *Log) carryOut(steps ...func() error) error {
	for i, step := range steps {
		if err := step(); err != nil {
			return l.interrupt(err, steps[i:])
		}
	}
	return nil
}

func (l *Log) interrupt(cause error, left []func() error) error {
	i := &interruption{partition: l.partition, cause: l.dir.fault(cause), left: left}
	if !IsShortage(i.cause) {
		return l.abandon(cause)
	}
	l.mu.Lock()
	first := l.unusable == nil
	l.unusable = i
	l.mu.Unlock()
	l.dir.interrupted.Store(true)
	if first {
		l.local.Logger.Warn("a log is out of service until it can finish a change", "error", i.cause)
	}
	return i
}

// interruption returns nil unless the log waits to finish a change.
func (l *Log) interruption() *interruption {
	l.mu.Lock()
	defer l.mu.Unlock()
	i, _ := errors.AsType[*interruption](l.unusable)
	return i
}

// finishInterrupted puts the logs back in service whose changes can now be finished.
func (d *directory) finishInterrupted(context.Context, time.Time) error {
	if !d.interrupted.Swap(false) {
		return nil
	}
	for _, l := range d.logList() {
		if l.interruption() != nil {
			_ = l.exclusively(l.finishChange) // A failure has been logged, and is kept as the log's state.
			l.StartSync()
		}
	}
	return nil
}

// finishChange needs the log exclusively.
func (l *Log) finishChange() error {
	i := l.interruption()
	if i == nil {
		return nil // It has been closed meanwhile.
	}
	// A step that is repeated may find its files gone, and not know that this has yet to be synced.
	if err := l.local.Segments.SyncDir(); err != nil {
		return l.interrupt(err, i.left)
	}
	if err := l.carryOut(i.left...); err != nil {
		return err
	}
	l.local.Logger.Info("finished an interrupted change; the log is back in service")
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unusable = nil
	return nil
}
