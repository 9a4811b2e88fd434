package engine

import (
	"context"
	"fmt"
	"iter"

	"github.com/millrace-broker/millrace/segment/batch"
)

const scanBytes = 1 << 20

// Batches yields the batches that reach from and begin below to, committed or not. Each has its
// checksum checked and is valid until the next. It ends after yielding an error.
func (l *Log) Batches(from, to int64) iter.Seq2[batch.Batch, error] {
	return func(yield func(batch.Batch, error) bool) {
		var found Range
		defer found.Release()
		for offset := from; offset < to; {
			err := l.Read(offset, ReadOptions{MaxBytes: scanBytes, AtLeastOne: true, Isolation: ReadToEnd}, &found)
			if err != nil {
				yield(nil, err)
			}
			if err != nil || found.Len() == 0 {
				return
			}
			for b, err := range found.Batches() {
				if err != nil {
					yield(nil, fmt.Errorf("at offset %d: %w", offset, err))
				}
				if err != nil || b.BaseOffset() >= to || !yield(b, nil) {
					return
				}
				offset = b.LastOffset() + 1
			}
		}
	}
}

// Scan visits the [Log.Batches] from the log's start to its present end, and stops at the first error.
func (l *Log) Scan(ctx context.Context, visit func(batch.Batch) error) error {
	bounds := l.Bounds()
	for b, err := range l.Batches(bounds.Start, bounds.End) {
		if err == nil {
			err = ctx.Err()
		}
		if err == nil {
			err = visit(b)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}
