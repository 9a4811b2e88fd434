package recordlog

import (
	"context"
	"iter"
	"sync"
	"sync/atomic"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/segment/batch"
)

// ownLog is the source of a log that this program has open.
type ownLog struct {
	log    *engine.Log
	closed atomic.Bool

	mu    sync.Mutex
	shown int64         // The end of the appends that have returned.
	moved chan struct{} // Closed when shown or closed changes. Nil while nobody waits.
}

func newOwnLog(log *engine.Log) *ownLog { return &ownLog{log: log, shown: log.Bounds().End} }

func (o *ownLog) sync(end int64) error {
	err := o.log.Sync(end)
	if err == nil {
		o.show(end)
	}
	return err
}

func (o *ownLog) show(end int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.shown = max(o.shown, end)
	o.wakeLocked()
}

func (o *ownLog) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed.Store(true)
	o.wakeLocked()
}

// end is that of all appends, shown or not.
func (o *ownLog) end() (int64, error) {
	if o.closed.Load() {
		return 0, ErrClosed
	}
	return o.log.Bounds().End, nil
}

func (o *ownLog) wakeLocked() {
	if o.moved != nil {
		close(o.moved)
		o.moved = nil
	}
}

func (o *ownLog) Bounds() (start, committed, end int64, err error) {
	start = o.log.Bounds().Start
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed.Load() {
		err = ErrClosed
	}
	end = max(o.shown, start)
	return start, end, end, err
}

func (o *ownLog) Await(ctx context.Context, offset int64) error {
	o.mu.Lock()
	if o.shown > offset || o.closed.Load() {
		o.mu.Unlock()
		return nil
	}
	if o.moved == nil {
		o.moved = make(chan struct{})
	}
	moved := o.moved
	o.mu.Unlock()
	select {
	case <-moved:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (o *ownLog) Batches(from, to int64) iter.Seq2[batch.Batch, error] {
	return o.log.Batches(from, to)
}

func (o *ownLog) OffsetForTime(ms int64) (offset int64, found bool, err error) {
	record, found, err := o.log.OffsetForTime(ms)
	return record.Offset, found, err
}
