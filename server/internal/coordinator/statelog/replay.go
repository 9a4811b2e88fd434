package statelog

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Replay visits every batch up to the end of the log, not just to the high
// watermark: a new leader's may lag behind what its predecessor acknowledged.
// A batch has had its checksum verified, and is valid only during the visit.
// Control batches are visited too; those that compaction has emptied are not.
func (l *Log) Replay(ctx context.Context, visit func(batch.Batch) error) error {
	log, err := l.partition.Log(l.epoch)
	if err != nil {
		return err
	}
	bounds := log.Bounds()
	if err := l.scan(ctx, bounds, visit); err != nil || !l.settings.AwaitReplication {
		return err
	}
	return l.partition.AwaitHighWatermark(ctx, l.epoch, bounds.End, time.Now().Add(noTimeout))
}

// Records iterates over a batch that Replay visits.
func (l *Log) Records(b batch.Batch) iter.Seq2[batch.Record, error] {
	return b.Records(l.settings.MaxDecompressedBytes)
}

func (l *Log) scan(ctx context.Context, bounds engine.Bounds, visit func(batch.Batch) error) error {
	select {
	case l.loadSlots <- struct{}{}:
		defer func() { <-l.loadSlots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	var r engine.Range
	defer r.Release()
	for next := bounds.Start; next < bounds.End && ctx.Err() == nil; {
		if err := l.read(next, &r); err != nil {
			return fmt.Errorf("read at offset %d: %w", next, err)
		}
		if r.Len() == 0 {
			break // compaction has left nothing further
		}
		for b, err := range r.Batches() {
			if err == nil && b.LastOffset() >= r.Bounds.End { // no checksum covers it, and the rest would be skipped
				l.suspect(next)
				err = fmt.Errorf("%w: it claims offset %d, beyond the end of the log", engine.ErrCorruptLog, b.LastOffset())
			}
			if err == nil && b.Count() > 0 {
				err = visit(b)
			}
			if err != nil {
				return fmt.Errorf("batch at offset %d: %w", next, err)
			}
			next = b.LastOffset() + 1
		}
	}
	return ctx.Err()
}

// suspect has the log checked at an offset, which leads to its healing if it is damaged.
func (l *Log) suspect(offset int64) {
	if log, err := l.partition.Log(l.epoch); err == nil {
		log.Replica().Suspect(offset)
	}
}

// read looks the log up each time, as a move to another directory replaces it.
func (l *Log) read(offset int64, into *engine.Range) error {
	log, err := l.partition.Log(l.epoch)
	if err != nil {
		return err
	}
	return log.Read(offset, engine.ReadOptions{MaxBytes: l.settings.LoadBytes, AtLeastOne: true, Isolation: engine.ReadToEnd}, into)
}
