package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/epochs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Replicate appends what a leader sent, with its offsets. It checks checksums and
// order, drops a partial last batch, and stops at a batch from a leader epoch above
// maxLeaderEpoch. If nothing is left to append, the result's offsets are -1.
func (l Replica) Replicate(records []byte, maxLeaderEpoch int32) (AppendResult, error) {
	return l.replicate(records, maxLeaderEpoch, nil)
}

// replicate has a source only while the log is catching up.
func (l Replica) replicate(records []byte, maxLeaderEpoch int32, from *Source) (AppendResult, error) {
	records, err := replicable(records, maxLeaderEpoch)
	if err != nil {
		return nothingAppended, err
	}
	result := nothingAppended
	if len(records) > 0 {
		result.FirstOffset = batch.Batch(records).BaseOffset()
		if err := l.startWithin(records); err != nil {
			return nothingAppended, err
		}
	}
	config, now := l.config.Load(), time.Now()

	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	if err := l.prepareToWrite(); err != nil {
		return nothingAppended, err
	}
	if len(records) > 0 && result.FirstOffset < l.end {
		return nothingAppended, fmt.Errorf("%w: a batch at %d cannot follow the end of %s at %d",
			ErrOffsetOutOfRange, result.FirstOffset, l.partition, l.end)
	}
	if err := l.checkEpochs(records); err != nil {
		return nothingAppended, err
	}
	if from != nil && len(records) > 0 {
		if err := l.admitCatchUp(records, from, config); err != nil {
			return nothingAppended, err
		}
		if err := l.alignWith(from); err != nil {
			return nothingAppended, err
		}
	}
	for len(records) > 0 {
		n, err := l.replicateGroup(records, config, now)
		if err != nil {
			return nothingAppended, err
		}
		if from != nil {
			l.backdate(from, now)
		}
		records, result.LastOffset = records[n:], l.end-1
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.completeLocked(&result, config)
	return result, nil
}

// replicable returns the leading batches that may be appended.
func replicable(records []byte, maxLeaderEpoch int32) ([]byte, error) {
	var next int64
	rest := records
	for len(rest) > 0 {
		b, after, err := batch.Next(rest)
		// A later epoch means that the leader's file changed while it was being sent (KAFKA-18723).
		if errors.Is(err, batch.ErrPartial) || err == nil && b.LeaderEpoch() > maxLeaderEpoch {
			break
		}
		if err == nil {
			err = errors.Join(b.CheckCRC(), segment.CheckOrder(b, next))
		}
		if err != nil {
			return nil, fmt.Errorf("replicated data at byte %d: %w", len(records)-len(rest), err)
		}
		next, rest = b.LastOffset()+1, after
	}
	return records[:len(records)-len(rest)], nil
}

// checkEpochs refuses a batch whose leader epoch, which no checksum covers, is out of order with both its neighbours:
// it would rewrite the history. Epochs that fall and stay down are taken, as Kafka takes them. It needs appendMu.
func (l Replica) checkEpochs(records []byte) error {
	if len(records) == 0 {
		return nil
	}
	before, b := l.local.Epochs.At(l.end-1), batch.Batch(records)
	for len(b) > b.Size() {
		following := b[b.Size():]
		if epochs.OutOfOrder(before, b.LeaderEpoch(), following.LeaderEpoch()) {
			return fmt.Errorf("%w: the one at offset %d has leader epoch %d, between %d and %d",
				batch.ErrCorrupt, b.BaseOffset(), b.LeaderEpoch(), before, following.LeaderEpoch())
		}
		before, b = b.LeaderEpoch(), following
	}
	return nil
}

// Compacted reports whether the log is compacted, or has been under an earlier policy.
func (l Replica) Compacted() bool { return l.config.Load().Compact || l.compaction.CleanedTo() > 0 }

// startWithin moves an empty log back to the start of a batch that straddles its end,
// which is what the leader sends when its own log starts in the middle of one.
func (l Replica) startWithin(first batch.Batch) error {
	b := l.Bounds()
	if b.Start == b.End && first.BaseOffset() < b.End && b.End <= first.LastOffset() {
		return l.Reset(first.BaseOffset())
	}
	return nil
}

// replicateGroup writes as many batches as fit in one segment, and returns their size.
func (l Replica) replicateGroup(records []byte, config *Config, now time.Time) (n int64, err error) {
	for n < int64(len(records)) {
		b := batch.Batch(records[n:])
		fits, err := l.makeRoom(b, n, config, now)
		if err != nil {
			return 0, err
		}
		if !fits {
			break
		}
		n += int64(b.Size())
	}
	l.runs = append(l.runs[:0], records[:n])
	defer clear(l.runs)
	return n, l.write(l.runs, n, claimBackground, config, now)
}
