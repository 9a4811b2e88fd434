package engine

// leastProducerShare is how many producers a log may remember, however many the others do.
const leastProducerShare = 16

// boundProducers keeps the engine near Options.MaxProducers. Only a log with more
// than its share forgets, so a flood of ids costs other logs nothing. It needs appendMu.
func (l *Log) boundProducers() {
	e, count := l.dir.engine, l.producers.Len()
	if count == int(l.countedProducers.Load()) {
		return
	}
	if l.countProducers(count) <= int64(e.opts.MaxProducers) || count < l.nextForgetting {
		return
	}
	e.mu.RLock()
	share := max(e.opts.MaxProducers/max(len(e.current), 1), leastProducerShare)
	e.mu.RUnlock()
	if count <= share {
		return
	}
	// A quarter at a time keeps the cost of finding them flat.
	forgotten := l.producers.ForgetIdlest(count / 4)
	l.countProducers(count - forgotten)
	l.nextForgetting = count - forgotten + count/8
	e.forgettingWarning.Do(func() {
		e.opts.Logger.Warn("forgot the idlest producers, whose retries could now be written twice; "+
			"have clients reuse their producers, or raise millrace.max.producers", "partition", l.partition, "forgotten", forgotten)
	})
}

// countProducers notes how many the log has, and returns how many the engine has.
func (l *Log) countProducers(count int) int64 {
	return l.dir.engine.producers.Add(int64(count) - l.countedProducers.Swap(int64(count)))
}
