// Package waiting holds the ways in which goroutines wait: for a time, and for a signal.
package waiting

import (
	"context"
	"time"
)

// Sleep waits for d. If ctx ends first, it returns the cause of that.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
