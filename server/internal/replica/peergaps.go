package replica

import (
	"fmt"
	"hash/maphash"
	"maps"
	"slices"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/segment/batch"
)

const (
	// maxMissingKeys bounds the sample by which gaps are judged.
	maxMissingKeys = 10_000
	// gapReadBytes is how much of a gap is read at once, and gapRecordsBudget what one batch may expand to.
	gapReadBytes     = 1 << 20
	gapRecordsBudget = 64 << 20
)

var missingKeySeed = maphash.MakeSeed()

// peerGaps tells compaction from loss in a peer's log, for a log that has not been compacted itself. The topic's policy cannot,
// as it may have changed. A gap is a loss if this log has a record there that a cleaner would have kept: the last of its key.
type peerGaps struct {
	missing map[uint64]int64 // by the hash of its key, the offset of a record that the peer lacks and has not replaced
}

// see is given each of the peer's batches, with the offset at which the one before it ended.
func (g *peerGaps) see(log *engine.Log, from int64, b batch.Batch) error {
	if b.BaseOffset() <= from && len(g.missing) == 0 {
		return nil
	}
	first := b.BaseOffset()
	if b.IsWrapper() { // Its header has only its last offset.
		for record, err := range b.Records(gapRecordsBudget) {
			if err != nil {
				return err
			}
			first = min(first, record.Offset)
		}
	}
	if err := g.readGap(log, from, first); err != nil || b.IsControl() {
		return err
	}
	for record, err := range b.Records(gapRecordsBudget) {
		if err != nil {
			return err
		}
		delete(g.missing, maphash.Bytes(missingKeySeed, record.Key))
	}
	return nil
}

// readGap notes what is intact of this log in [from, to).
func (g *peerGaps) readGap(log *engine.Log, from, to int64) error {
	var records engine.Range
	defer records.Release()
	for {
		for _, d := range log.Damage() {
			if d.From <= from && from < d.To {
				from = d.To
			}
		}
		if from >= min(to, log.Bounds().LastStable) {
			return nil
		}
		err := log.Read(from, engine.ReadOptions{MaxBytes: gapReadBytes, AtLeastOne: true, Isolation: engine.ReadCommitted}, &records)
		if err != nil || records.Len() == 0 {
			return err
		}
		for b, err := range records.Batches() {
			if err != nil {
				return err
			}
			mayBeAborted := slices.ContainsFunc(records.Aborted, func(t engine.AbortedTxn) bool { return t.ProducerID == b.ProducerID() })
			if !b.IsControl() && !mayBeAborted {
				if err := g.noteMissing(b, from, to); err != nil {
					return err
				}
			}
			if from = b.LastOffset() + 1; from >= to {
				return nil
			}
		}
	}
}

func (g *peerGaps) noteMissing(b batch.Batch, from, to int64) error {
	if g.missing == nil {
		g.missing = map[uint64]int64{}
	}
	for record, err := range b.Records(gapRecordsBudget) {
		if err != nil {
			return err
		}
		switch key := maphash.Bytes(missingKeySeed, record.Key); {
		case record.Offset < from || record.Offset >= to:
		case record.Key == nil:
			return fmt.Errorf("it lacks offset %d", record.Offset)
		case record.Value == nil: // A tombstone goes in time, and takes its key along.
			delete(g.missing, key)
		case len(g.missing) < maxMissingKeys:
			g.missing[key] = record.Offset
		}
	}
	return nil
}

// firstLost returns the first record that the peer lacks and, in the batches seen so far, has not replaced.
func (g *peerGaps) firstLost() (offset int64, lost bool) {
	if len(g.missing) == 0 {
		return 0, false
	}
	return slices.Min(slices.Collect(maps.Values(g.missing))), true
}
