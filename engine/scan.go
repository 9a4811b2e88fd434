package engine

import (
	"context"
	"fmt"

	"github.com/millrace-broker/millrace/segment/batch"
)

const scanBytes = 1 << 20

// Scan visits every batch from the log's start to its present end, committed or
// not, and stops at the first error. A batch is valid only until visit returns.
func (l *Log) Scan(ctx context.Context, visit func(batch.Batch) error) error {
	var found Range
	defer found.Release()
	bounds := l.Bounds()
	for offset := bounds.Start; offset < bounds.End && ctx.Err() == nil; {
		options := ReadOptions{MaxBytes: scanBytes, AtLeastOne: true, Isolation: ReadToEnd}
		if err := l.Read(offset, options, &found); err != nil || found.Len() == 0 {
			return err
		}
		for b, err := range found.Batches() {
			if err != nil {
				return fmt.Errorf("at offset %d: %w", offset, err)
			}
			if err := visit(b); err != nil {
				return err
			}
			offset = b.LastOffset() + 1
		}
	}
	return ctx.Err()
}
