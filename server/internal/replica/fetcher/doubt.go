package fetcher

import "github.com/millrace-broker/millrace/segment/batch"

// withoutDoubtfulEnd leaves out the last whole batch if it follows a gap or changes the leader epoch. No checksum covers
// either field, and only the batch after it can show them wrong, so it is fetched again at the head of the next answer.
// The first batch always stays, so a real gap holds nobody up. So does a new epoch that a replica in sync is sent.
func withoutDoubtfulEnd(records []byte, highWatermark int64) []byte {
	previous, rest, err := batch.Next(records)
	if err != nil {
		return records
	}
	catchingUp, keep := previous.BaseOffset() < highWatermark, len(records)
	for {
		b, after, err := batch.Next(rest)
		if err != nil {
			return records[:keep]
		}
		keep = len(records)
		due := previous.LastOffset() + 1
		doubtful := skips(b, due) || catchingUp && b.LeaderEpoch() != previous.LeaderEpoch()
		if doubtful && b.BaseOffset() >= due { // One that overlaps stays, so that the log refuses both.
			keep -= len(rest)
		}
		previous, rest = b, after
	}
}

// skips reports whether a batch follows a gap. A legacy wrapper's header does not tell.
func skips(b batch.Batch, due int64) bool { return b.BaseOffset() > due && !b.IsWrapper() }
