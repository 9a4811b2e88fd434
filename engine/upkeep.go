package engine

import (
	"context"
	"sync"
)

// upkeep is a lock that retention and compaction hold as they work, and give up when it is wanted.
type upkeep struct {
	held sync.Mutex

	mu        sync.Mutex // Nothing is locked under it.
	waiting   int
	interrupt context.CancelFunc // Of the present holder.
}

// lock interrupts the holder, and takes over.
func (u *upkeep) lock() {
	u.mu.Lock()
	u.waiting++
	if u.interrupt != nil {
		u.interrupt()
	}
	u.mu.Unlock()
	u.held.Lock()
	u.mu.Lock()
	u.waiting--
	u.mu.Unlock()
}

func (u *upkeep) unlock() { u.held.Unlock() }

// try runs work unless the lock is held or wanted. Its context ends when somebody wants the lock.
func (u *upkeep) try(ctx context.Context, work func(context.Context) error) error {
	if !u.held.TryLock() {
		return nil
	}
	defer u.unlock()
	ctx, interrupt := context.WithCancel(ctx)
	defer interrupt()
	u.mu.Lock()
	wanted := u.waiting > 0
	u.interrupt = interrupt
	u.mu.Unlock()
	if wanted {
		return nil
	}
	return work(ctx)
}

// exclusively runs change while nothing else writes to, syncs or compacts the log. Readers go on.
func (l *Log) exclusively(change func() error) error {
	l.upkeep.lock()
	defer l.upkeep.unlock()
	l.local.Resume.Lock()
	defer l.local.Resume.Unlock()
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	return l.inTurn(change)
}

// tryUpkeep runs work unless the log is busy or out of service. Its context ends when somebody needs the log.
func (l *Log) tryUpkeep(ctx context.Context, work func(context.Context) error) error {
	return l.upkeep.try(ctx, func(ctx context.Context) error {
		if l.check() != nil {
			return nil
		}
		return work(ctx)
	})
}
