package engine

import (
	"context"
	"iter"

	"github.com/millrace-broker/millrace/engine/internal/epochs"
)

// BeginEpoch records that this replica leads from the present end on, even if it never writes.
// It fails with ErrStalled rather than wait behind a write to a stalled directory.
func (l Replica) BeginEpoch(epoch int32) error {
	return l.dir.unlessStalled(context.Background(), func(context.Context) error { return l.beginEpoch(epoch) })
}

func (l *Log) beginEpoch(epoch int32) error {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.checkLocked(); err != nil {
		return err
	}
	// No sync: recovery rebuilds epochs from batches, and one without batches decides nothing.
	l.local.Epochs.Assign(epoch, l.end)
	return nil
}

// LatestEpoch returns the newest leader epoch, if there is one.
func (l Replica) LatestEpoch() (int32, bool) {
	history := l.local.Epochs.History()
	return history.Latest(), len(history) > 0
}

// Epochs yields the newest leader epochs, up to limit of them, in rising order and with the offset at which each began.
func (l Replica) Epochs(limit int) iter.Seq2[int32, int64] {
	history := l.local.Epochs.History()
	return func(yield func(int32, int64) bool) {
		for _, e := range history[max(len(history)-limit, 0):] {
			if !yield(e.Epoch, e.Start) {
				return
			}
		}
	}
}

// EpochEnd returns the newest leader epoch that is not above epoch, and the
// offset at which it ended; or -1 and -1 for an epoch above the latest.
func (l Replica) EpochEnd(epoch int32) (foundEpoch int32, endOffset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// The history is trimmed only as segments go, since a crash may take the start back.
	if 0 <= epoch && epoch < l.local.Epochs.At(l.start) {
		return epoch, l.start
	}
	return l.local.Epochs.History().End(epoch, l.end)
}

// EpochAt returns the leader epoch in force at offset, or -1.
func (l Replica) EpochAt(offset int64) int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if offset < l.start {
		return epochs.None
	}
	return l.local.Epochs.At(offset)
}
