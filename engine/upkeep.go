package engine

import "context"

// exclusively runs change while nothing else writes to, syncs or compacts the log. Readers go on.
func (l *Log) exclusively(change func() error) error {
	l.mu.Lock()
	l.pausers++
	if l.stopUpkeep != nil {
		l.stopUpkeep()
	}
	l.mu.Unlock()
	l.upkeep.Lock()
	defer l.upkeep.Unlock()
	l.mu.Lock()
	l.pausers--
	l.mu.Unlock()

	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	l.beginSync(everything)
	defer l.endSync()
	return change()
}

// tryUpkeep runs work unless the log is busy or out of service. Its context ends when somebody needs the log.
func (l *Log) tryUpkeep(ctx context.Context, work func(context.Context) error) error {
	if !l.upkeep.TryLock() {
		return nil
	}
	defer l.upkeep.Unlock()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	l.mu.Lock()
	wanted := l.pausers > 0 || l.checkLocked() != nil
	l.stopUpkeep = stop
	l.mu.Unlock()
	if wanted {
		return nil
	}
	return work(ctx)
}
