package fetcher

import "github.com/millrace-broker/millrace/segment/batch"

// withoutDoubtfulEnd leaves out the last whole batch if it follows a gap or changes the leader epoch. No checksum covers
// either field, and only the batch after it can show them wrong, so it is fetched again at the head of the next answer.
// The first batch always stays, so a real gap holds nobody up. So does all that a replica in sync is sent.
func withoutDoubtfulEnd(records []byte, highWatermark int64) []byte {
	previous, rest, err := batch.Next(records)
	if err != nil || previous.BaseOffset() >= highWatermark {
		return records
	}
	keep := len(records)
	for {
		b, after, err := batch.Next(rest)
		if err != nil {
			return records[:keep]
		}
		keep = len(records)
		skips := b.BaseOffset() > previous.LastOffset()+1
		if skips || b.LeaderEpoch() != previous.LeaderEpoch() {
			keep -= len(rest)
		}
		previous, rest = b, after
	}
}
