//go:build !race

package bench

import "testing"

// The race detector has sync.Pool throw items away, so this holds only without it.
func TestGarbageDoesNotGrowWithTheBatchesMoved(t *testing.T) {
	const startUpAllocations = 1000
	eachLoad(t, millrace, disk, 8*mib, func(s shape, r round) {
		if r.allocations > startUpAllocations+r.Batches/2 {
			t.Errorf("%v: %d allocations for %d batches", s, r.allocations, r.Batches)
		}
	})
}
