package serve

import (
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxQueuedLogBytes = 1 << 20
	// logChunkBytes is written at a time, so that a slow reader is seen to read.
	logChunkBytes = 4 << 10
	// linePatience is how long a line may hold the broker up, and exitPatience how long the reader may pause at the exit.
	linePatience = 100 * time.Millisecond
	exitPatience = 2 * time.Second
)

// logQueue keeps a reader that has stopped reading from stopping the broker. While the reader keeps up, Write
// returns once the line is out, so a crash loses none. Otherwise lines are queued, and past a limit dropped.
type logQueue struct {
	out       io.Writer
	onDropped func(lines int) // may write to out, in the place of the gap
	chunks    atomic.Int64    // that were written

	mu       sync.Mutex // guards the fields below
	pending  []byte
	dropped  int
	drained  chan struct{} // closed once all is written; nil while nothing is being written
	behind   bool          // a line has waited in vain since the queue was last empty
	patience time.Duration
}

func newLogQueue(out io.Writer, onDropped func(lines int)) *logQueue {
	return &logQueue{out: out, onDropped: onDropped, patience: linePatience}
}

func (q *logQueue) Write(line []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.pending) < maxQueuedLogBytes {
		q.pending = append(q.pending, line...)
	} else {
		q.dropped++
	}
	if q.drained == nil {
		q.drained = make(chan struct{})
		go q.drain()
	}
	if !q.behind {
		q.awaitLocked()
	}
	return len(line), nil
}

// finish waits for what is queued while the reader reads, and gives it longer for the line that may follow.
func (q *logQueue) finish() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.patience = exitPatience
	for reading := true; reading && q.drained != nil; {
		before := q.chunks.Load()
		q.awaitLocked()
		reading = q.chunks.Load() > before
	}
}

// awaitLocked lets go of the lock while it waits.
func (q *logQueue) awaitLocked() {
	drained, overdue := q.drained, time.After(q.patience)
	q.mu.Unlock()
	select {
	case <-drained:
	case <-overdue:
	}
	q.mu.Lock()
	if q.drained == drained {
		q.behind = true
	}
}

func (q *logQueue) drain() {
	for lines, dropped := q.take(); lines != nil; lines, dropped = q.take() {
		for chunk := range slices.Chunk(lines, logChunkBytes) {
			_, _ = q.out.Write(chunk) // There is nowhere to report a failure.
			q.chunks.Add(1)
		}
		if dropped > 0 {
			q.onDropped(dropped)
		}
	}
}

// take empties the queue. If it was empty, the drain is over.
func (q *logQueue) take() (lines []byte, dropped int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	lines, dropped = q.pending, q.dropped
	q.pending, q.dropped = nil, 0
	if lines == nil {
		close(q.drained)
		q.drained, q.behind = nil, false
	}
	return lines, dropped
}
