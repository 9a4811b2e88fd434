package engine

// AdvanceHighWatermark moves a leader's high watermark forward, no further than
// the end or, with Config.Durable, than what is on disk.
func (l Replica) AdvanceHighWatermark(offset int64) (moved bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.advanceHighWatermarkLocked(offset)
}

func (l *Log) advanceHighWatermarkLocked(offset int64) bool {
	if offset = min(offset, l.committableLocked()); offset <= l.highWatermark {
		return false
	}
	l.setHighWatermarkLocked(offset)
	return true
}

// SetHighWatermark gives a follower its leader's high watermark, within the same limits.
func (l Replica) SetHighWatermark(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.setHighWatermarkLocked(min(offset, l.committableLocked()))
}

func (l *Log) setHighWatermarkLocked(offset int64) {
	l.highWatermark = max(offset, l.start)
	l.stability.Commit(l.highWatermark)
}

func (l *Log) committableLocked() int64 {
	if l.config.Load().durable() {
		return min(l.durable.end, l.end)
	}
	return l.end
}

// followLocked moves the high watermark of a log that has no replicas.
func (l *Log) followLocked() {
	if !l.dir.engine.opts.Replicated {
		l.advanceHighWatermarkLocked(l.end)
	}
}
