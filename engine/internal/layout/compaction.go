package layout

import "github.com/millrace-broker/millrace/segment/batch"

// Thinned reports whether records were removed from b, or between end and b.
func Thinned(b batch.Batch, end int64) bool {
	skips := b.BaseOffset() > end && !b.IsWrapper()
	return skips || int64(b.Count()) <= b.LastOffset()-b.BaseOffset() && !IsStandIn(b)
}

// ShowCompaction reports whether a cleaner has been at b, which follows a batch that ends at end.
func ShowCompaction(b batch.Batch, end int64) bool {
	_, stamped := b.DeleteHorizon()
	return stamped || Thinned(b, end)
}

// IsStandIn tells the empty batches of a repair from those of compaction, which keep their time.
func IsStandIn(b batch.Batch) bool { return b.Count() == 0 && b.MaxTimestamp() == batch.NoTimestamp }
