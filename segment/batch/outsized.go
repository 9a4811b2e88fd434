package batch

import (
	"context"
	"errors"
	"runtime"

	"golang.org/x/sync/semaphore"
)

// Batches that expand beyond ordinaryBudget take turns, or a few kilobytes on
// each of many connections would hold the whole budget many times over.
const ordinaryBudget = 4 << 20

// A turn is good for one core's part of the budget. A batch that needs more takes them all.
var (
	cores = runtime.GOMAXPROCS(0)
	turns = semaphore.NewWeighted(int64(cores))
)

// inTurn calls expand within the ordinary budget and, if that is too little, again in its turn.
func inTurn[T any](codec Codec, budget int, expand func(budget int) (T, error)) (T, error) {
	if codec == None || budget <= ordinaryBudget {
		return expand(budget)
	}
	taking := func(count, budget int) (T, error) {
		_ = turns.Acquire(context.Background(), int64(count)) // only a context that ends makes it fail
		defer turns.Release(int64(count))
		return expand(budget)
	}
	result, err := expand(ordinaryBudget)
	if part := budget / cores; errors.Is(err, ErrTooLarge) && ordinaryBudget < part && part < budget {
		result, err = taking(1, part)
	}
	if errors.Is(err, ErrTooLarge) {
		return taking(cores, budget)
	}
	return result, err
}

// FindTime returns the first record at or after fromOffset whose timestamp is at least timestampMs, without
// its key, value and headers, or nil. Budget is as for Records; all such calls that need much of it share one.
func (b Batch) FindTime(timestampMs, fromOffset int64, budget int) (*Record, error) {
	return inTurn(b.Codec(), budget, func(budget int) (*Record, error) {
		for r, err := range b.Records(budget) {
			if err != nil {
				return nil, err
			}
			if r.Timestamp >= timestampMs && r.Offset >= fromOffset {
				return &Record{Offset: r.Offset, Timestamp: r.Timestamp}, nil
			}
		}
		return nil, nil
	})
}
