package producers

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Table is the State of a log that is on disk. It is restored from that log's snapshots and
// batches, and counts towards a Limit. Only the log's writer may use it, but for Snapshots and Uncount.
type Table struct {
	State
	Snapshots SnapshotFiles

	segments *segments.Set
	logger   *slog.Logger
	ended    []endedTxn // Since Publish.
	pace     snapshotPace

	limit   *Limit
	counted atomic.Int64 // The table's part of Limit.total.
	// nextForgetting is the number of producers below which forgetting more is not worth a try.
	nextForgetting int
}

// NewTable returns a table that knows no producer.
func NewTable(set *segments.Set, limit *Limit, logger *slog.Logger) *Table {
	return &Table{Snapshots: SnapshotFiles{segments: set}, segments: set, limit: limit, logger: logger}
}

// Record takes in a batch that is in the log. An abort marker is added to the index of indexed, unless that is nil.
func (t *Table) Record(b batch.Batch, indexed *segment.Segment, now time.Time) {
	txn, ended := t.ApplyAt(b, now.UnixMilli())
	t.bound()
	if !ended {
		return
	}
	if txn.Aborted && indexed != nil {
		indexed.AddAbort(txn.AbortEntry)
	}
	t.ended = append(t.ended, endedTxn{first: txn.FirstOffset, marker: txn.LastOffset})
}

// Publish tells stability of the transactions that have begun and ended since the last call.
func (t *Table) Publish(stability *Stability) {
	for _, txn := range t.ended {
		stability.end(txn)
	}
	t.ended = nil
	stability.firstOpen = t.FirstOpen()
}

// Clear forgets every producer.
func (t *Table) Clear() {
	t.Disown()
	t.State, t.ended = State{}, nil
}

// CatchUp brings the state from one offset to a later one, by way of the newest sound snapshot in between.
// When a replayed batch arrived is not known, and its own timestamp may be anything, so it counts as new.
func (t *Table) CatchUp(from, to int64) error {
	return t.Replay(from, to, t.Snapshots.Offsets(), t.LoadSnapshot, func(from, to int64) error {
		return t.segments.List().Scan(from, to, func(b batch.Batch) error {
			t.Record(b, nil, time.Now())
			return nil
		})
	})
}

// LoadSnapshot takes the state from a snapshot, or removes that if it is damaged.
func (t *Table) LoadSnapshot(offset int64) (loaded bool, err error) {
	state, err := t.Snapshots.read(offset)
	if errors.Is(err, logdir.ErrMalformed) {
		t.logger.Warn("removing a damaged producer snapshot; the log is replayed instead", "offset", offset, "error", err)
		return false, t.Snapshots.Remove(func(at int64) bool { return at == offset })
	}
	if err != nil {
		return false, err
	}
	t.Disown()
	t.State = state
	return true, nil
}

// Restore takes the state from a snapshot of the batches below offset.
func (t *Table) Restore(entries []SnapshotEntry, offset int64, written time.Time) {
	t.Disown()
	t.State = RestoreAt(entries, offset, written.UnixMilli())
}
