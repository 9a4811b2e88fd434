package statelog

import (
	"context"
	"errors"
	"fmt"
	"slices"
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

func (l *Log) scan(ctx context.Context, bounds engine.Bounds, visit func(batch.Batch) error) (err error) {
	select {
	case l.loadSlots <- struct{}{}:
		defer func() { <-l.loadSlots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	var buffer []byte
	for next := bounds.Start; next < bounds.End; {
		if err := ctx.Err(); err != nil {
			return err
		}
		if buffer, err = l.read(next, buffer); err != nil {
			return fmt.Errorf("read at offset %d: %w", next, err)
		}
		if len(buffer) == 0 {
			break // compaction has left nothing further
		}
		if next, err = visitAll(buffer, next, visit); err != nil {
			return fmt.Errorf("batch at offset %d: %w", next, err)
		}
	}
	return nil
}

// read looks the log up each time, as a move to another directory replaces it.
func (l *Log) read(offset int64, buffer []byte) ([]byte, error) {
	log, err := l.partition.Log(l.epoch)
	if err != nil {
		return nil, err
	}
	var r engine.Range
	defer r.Release()
	err = log.Read(offset, engine.ReadOptions{MaxBytes: l.settings.LoadBytes, AtLeastOne: true, Isolation: engine.ReadToEnd}, &r)
	if err != nil || r.Len() == 0 {
		return nil, err
	}
	buffer = slices.Grow(buffer[:0], r.Len())[:r.Len()]
	_, err = r.ReadAt(buffer, 0)
	return buffer, err
}

// visitAll returns the offset after the last whole batch in data, which begins with the batch that holds offset.
func visitAll(data []byte, offset int64, visit func(batch.Batch) error) (next int64, err error) {
	for next = offset; len(data) > 0; {
		var b batch.Batch
		if b, data, err = batch.Next(data); errors.Is(err, batch.ErrPartial) && next > offset {
			break
		}
		if err == nil {
			err = b.CheckCRC()
		}
		if err == nil && b.LastOffset() < next {
			err = fmt.Errorf("%w: its offsets go backwards", batch.ErrCorrupt)
		}
		if err == nil && b.Count() > 0 {
			err = visit(b)
		}
		if err != nil {
			return next, err
		}
		next = b.LastOffset() + 1
	}
	return next, nil
}
