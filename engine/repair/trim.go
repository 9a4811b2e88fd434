package repair

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/millrace-broker/millrace/engine/internal/salvage"
	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Trimmed is the outcome of trimming a partition.
type Trimmed struct {
	Path       string `json:"path"`
	Dropped    *Span  `json:"dropped,omitempty"` // nil if there was nothing to drop
	FreedBytes int64  `json:"freedBytes"`        // of batches
	// What is left; End is the offset after the last batch.
	Start int64 `json:"startOffset"`
	End   int64 `json:"endOffset"`
	// Open lists the transactions that have no marker once the tail is gone.
	Open []OpenTxn `json:"openTransactions,omitempty"`
	// Journal is what was found in the directory's journal, which was applied first.
	Journal []Finding `json:"journal,omitempty"`
}

// OpenTxn is a transaction without a marker.
type OpenTxn struct {
	ProducerID  int64 `json:"producerId"`
	FirstOffset int64 `json:"firstOffset"`
}

// TrimBefore drops a partition's records below offset, as DeleteRecords would.
// Space is freed by whole segments, before anything is written.
func TrimBefore(path string, offset int64, opts Options) (Trimmed, error) {
	return trim(path, opts, func(p *partition, t *Trimmed, dryRun bool) error { return p.trimBefore(offset, t, dryRun) })
}

// TrimFrom drops the batch that holds offset and everything after it. Their
// offsets will be used again.
func TrimFrom(path string, offset int64, opts Options) (Trimmed, error) {
	return trim(path, opts, func(p *partition, t *Trimmed, dryRun bool) error { return p.trimFrom(offset, t, dryRun) })
}

// trimmer drops one end of a partition, and describes that in t.
type trimmer func(p *partition, t *Trimmed, dryRun bool) error

func trim(path string, opts Options, do trimmer) (result Trimmed, err error) {
	err = exclusively(path, opts, func(t *target) error {
		if t.wholeDir || t.file != "" {
			return fmt.Errorf("%s is not a partition's directory; each partition has offsets of its own", path)
		}
		j, err := t.applyJournal(opts)
		switch {
		case vfs.IsFull(err):
			result, err = t.trimToFit(opts, do)
		case err == nil:
			result, err = t.trim(do, opts.DryRun)
			result.Journal = j.Findings
		}
		return err
	})
	return result, err
}

func (t *target) trim(do trimmer, dryRun bool) (Trimmed, error) {
	p, err := t.open(t.partitions[0])
	if err != nil {
		return Trimmed{}, err
	}
	if len(p.segments) == 0 {
		return Trimmed{}, fmt.Errorf("%s has no segments", p.path)
	}
	last, err := summarize(p.fs, p.segments[len(p.segments)-1])
	if err = errors.Join(err, p.changeable()); err != nil {
		return Trimmed{}, err
	}
	result := Trimmed{Path: p.path, Start: p.start(), End: last.End}
	err = do(p, &result, dryRun)
	return result, err
}

func (p *partition) trimBefore(offset int64, t *Trimmed, dryRun bool) error {
	// Should the tail be damaged, a new segment must still lie above all that was synced.
	end := max(t.End, p.checkpoint(logdir.RecoveryPointCheckpoint))
	if offset > end {
		return fmt.Errorf("offset %d is beyond the end of %s, which is %d", offset, p.path, end)
	}
	doomed := p.segments[:p.floor(offset)]
	dropsAll := offset == end && p.segments[len(p.segments)-1].base < end
	if dropsAll {
		doomed, t.End = p.segments, end
	} else if !p.checkpointed { // Nothing could record a start inside a segment.
		offset = p.segments[len(doomed)].base
	}
	if offset > t.Start {
		t.Dropped, t.Start = &Span{First: t.Start, Last: offset - 1}, offset
	}
	for _, f := range doomed {
		t.FreedBytes += f.size
	}
	if dryRun {
		return nil
	}
	for i, f := range doomed {
		if dropsAll && i == len(doomed)-1 {
			if err := p.createSegment(end); err != nil {
				return err
			}
		}
		if err := p.removeWithSnapshot(f); err != nil {
			return err
		}
	}
	// A run that was interrupted here has left nothing to drop, but its start has yet to be recorded.
	if !p.checkpointed || offset <= p.evidence().Start {
		return nil
	}
	return p.setCheckpoint(logdir.LogStartCheckpoint, offset)
}

func (p *partition) trimFrom(offset int64, t *Trimmed, dryRun bool) error {
	if offset < t.Start {
		return fmt.Errorf("offset %d is before the start of %s, which is %d", offset, p.path, t.Start)
	}
	last := p.floor(offset)
	f := p.segments[last]
	size, end := int64(0), f.base
	err := readBatches(p.fs, f, func(position int64, b batch.Batch) error {
		if b.LastOffset() >= offset {
			return errStop
		}
		size, end = position+int64(len(b)), b.LastOffset()+1
		return nil
	})
	if err != nil {
		return err
	}
	state, err := p.producersAt(end)
	if err != nil {
		return err
	}
	if end < t.End {
		t.Dropped = &Span{First: end, Last: t.End - 1}
	}
	t.Start, t.End = min(t.Start, end), end
	t.FreedBytes = f.size - size
	for _, later := range p.segments[last+1:] {
		t.FreedBytes += later.size
	}
	for _, txn := range openTxns(&state) {
		t.Open = append(t.Open, OpenTxn{ProducerID: txn.ProducerID, FirstOffset: txn.TxnFirstOffset})
	}
	if dryRun {
		return nil
	}
	// A log that ends below its recovery point counts as damaged, so that goes
	// first. On a full disk it has to wait for the space that is freed.
	if err := p.lowerCheckpoints(end); err != nil && !vfs.IsFull(err) {
		return err
	}
	var steps plan
	steps.then(
		func() error { return p.cutTail(last, size, end) },
		func() error { return p.lowerCheckpoints(end) },
		func() error { return p.trimSideFiles(f, end) },
		func() error { return p.writeSnapshot(end, &state) },
	)
	steps.carryOut()
	return steps.err
}

func (p *partition) lowerCheckpoints(end int64) error {
	for _, name := range checkpointNames {
		limit := end
		if name == logdir.LogStartCheckpoint {
			limit = min(end, p.start()) // A wrong start that became the end would delete every record.
		}
		if p.checkpoint(name) > limit {
			if err := p.setCheckpoint(name, limit); err != nil {
				return err
			}
		}
	}
	return nil
}

// cutTail works from the newest file back, so that the log never has a hole.
func (p *partition) cutTail(last int, size, end int64) error {
	stale := slices.Clone(p.leftovers)
	for _, offset := range p.snapshots {
		if offset > end {
			stale = append(stale, p.pathOf(offset, logdir.SnapshotSuffix))
		}
	}
	for _, f := range p.listing.Orphans {
		if f.Offset > end {
			stale = append(stale, p.pathOf(f.Offset, f.Suffix))
		}
	}
	if err := p.remove(stale...); err != nil {
		return err
	}
	for _, f := range slices.Backward(p.segments[last+1:]) {
		if err := p.removeSegment(f); err != nil {
			return err
		}
	}
	f := p.segments[last]
	if err := p.remove(f.sibling(segment.OffsetIndexSuffix), f.sibling(segment.TimeIndexSuffix)); err != nil {
		return err
	}
	return vfs.With(p.fs, f.path, os.O_RDWR, func(file vfs.File) error { return errors.Join(file.Truncate(size), file.Sync()) })
}

func (p *partition) trimSideFiles(f segmentFile, end int64) error {
	aborts, _, err := salvage.ReadAborts(p.fs, f.sibling(segment.AbortIndexSuffix))
	if err != nil {
		return err
	}
	if err := p.writeAborts(f, slices.DeleteFunc(aborts, func(e index.AbortEntry) bool { return e.LastOffset >= end })); err != nil {
		return err
	}
	f.end = none
	if err := p.rebuildIndexes(f); err != nil {
		return err
	}
	history, err := p.readEpochs()
	if history.TrimEnd(end) {
		return vfs.ReplaceFile(p.fs, p.epochsPath(), history.Encode())
	}
	if errors.Is(err, logdir.ErrMalformed) { // A broker rebuilds it.
		return nil
	}
	return vfs.IgnoreMissing(err)
}
