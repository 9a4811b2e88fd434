package repair

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// markerSize is the size of every transaction marker as it was first written.
var markerSize = int64(len(batch.NewMarker(0, 0, batch.Marker{}, 0)))

// txnCheck replays a log's transactions, and holds each segment's index of aborts
// against them. The index may know more than the log: retention, compaction and
// damage remove a transaction's first records, but not its entry.
type txnCheck struct {
	state producers.State
	// lastLoss is the last offset that a repair stood in for. A transaction that
	// began before it may have ended there.
	lastLoss   int64
	lastMarker map[int64]int64 // by producer
	doubts     []*doubt
	unresolved map[int64]*doubt // by producer

	// Of the current segment:
	path   string
	stored []index.AbortEntry // what its file holds
	whole  bool               // and nothing malformed
	known  []index.AbortEntry // that and what missing segments after it left, by marker
	right  []index.AbortEntry // what the file should hold
}

// doubt is a transaction that was open where offsets were lost.
type doubt struct {
	producerID, firstOffset int64
	lost                    Span
	outcome                 string
}

func byMarker(e index.AbortEntry, offset int64) int { return cmp.Compare(e.LastOffset, offset) }

func (c *txnCheck) open(p *partition, f segmentFile) (err error) {
	c.path, c.right = f.sibling(segment.AbortIndexSuffix), nil
	if c.stored, c.whole, err = readAborts(p.fs, c.path); err != nil {
		return err
	}
	c.known = slices.Clone(c.stored)
	for _, orphan := range p.listing.Orphans {
		if orphan.Offset > f.base && orphan.Offset < f.limit && orphan.Suffix == segment.AbortIndexSuffix {
			more, _, err := readAborts(p.fs, p.pathOf(orphan.Offset, orphan.Suffix))
			if err != nil {
				return err
			}
			c.known = append(c.known, more...)
		}
	}
	slices.SortStableFunc(c.known, func(a, b index.AbortEntry) int { return byMarker(a, b.LastOffset) })
	// Only open transactions matter, and there is no end to the others.
	c.state.Expire(noLimit)
	clear(c.lastMarker)
	return nil
}

// see takes in a transactional batch.
func (c *txnCheck) see(b batch.Batch) {
	if b.Count() == 0 {
		return
	}
	txn, ended := c.state.Apply(b)
	if !b.IsControl() {
		return
	}
	marker, err := b.Marker()
	if err != nil {
		return
	}
	id, offset := b.ProducerID(), b.BaseOffset()
	if d := c.unresolved[id]; d != nil {
		d.outcome = fmt.Sprintf("it now ends with the %s marker at offset %d", markerName(marker), offset)
		delete(c.unresolved, id)
	}
	if !marker.Commit {
		i, listed := slices.BinarySearchFunc(c.known, offset, byMarker)
		switch {
		case listed && c.believes(c.known[i], id, txn, ended):
			c.right = append(c.right, c.known[i])
		case ended:
			c.right = append(c.right, txn.AbortEntry)
		}
	}
	c.lastMarker[id] = offset
}

func markerName(m batch.Marker) string {
	if m.Commit {
		return "commit"
	}
	return "abort"
}

// believes reports whether an entry hides all of the aborted records and no others.
func (c *txnCheck) believes(e index.AbortEntry, producerID int64, replayed producers.Ended, ended bool) bool {
	if previous, ok := c.lastMarker[producerID]; e.ProducerID != producerID || (ok && e.FirstOffset <= previous) {
		return false
	}
	return !ended || ((e.FirstOffset <= replayed.FirstOffset || replayed.FirstOffset < c.lastLoss) &&
		(e.LastStable <= replayed.LastStable || replayed.LastStable < c.lastLoss))
}

// finish returns what the segment's index should hold, and a finding unless it does.
func (c *txnCheck) finish(active bool) ([]index.AbortEntry, *Finding) {
	same := 0
	for same < min(len(c.stored), len(c.right)) && c.stored[same] == c.right[same] {
		same++
	}
	if c.whole && same == len(c.stored) && (same == len(c.right) || active) {
		return c.right, nil
	}
	found := &Finding{File: c.path, Position: new(int64(same * index.AbortEntrySize)), Problem: "the entry matches no aborted transaction"}
	if same < len(c.right) {
		e := c.right[same]
		found.Offsets = &Span{e.FirstOffset, e.LastOffset}
		found.Problem = fmt.Sprintf("the entry for an aborted transaction of producer %d is missing or wrong", e.ProducerID)
	}
	return c.right, found
}

func openTxns(state *producers.State) []producers.SnapshotEntry {
	if state.FirstOpen() == producers.NoOffset {
		return nil
	}
	return slices.DeleteFunc(state.Latest(), func(e producers.SnapshotEntry) bool { return e.TxnFirstOffset < 0 })
}

// lostAborts returns new markers for the open transactions that the index shows
// to have been aborted from offset first up to end.
func (c *txnCheck) lostAborts(first, end int64) (markers []batch.Batch) {
	open := openTxns(&c.state)
	from, _ := slices.BinarySearchFunc(c.known, first, byMarker)
	for _, e := range c.known[from:] {
		if e.LastOffset >= end || len(open) == 0 {
			break
		}
		i := slices.IndexFunc(open, func(txn producers.SnapshotEntry) bool {
			return txn.ProducerID == e.ProducerID && txn.LastOffset >= e.FirstOffset
		})
		if i < 0 || e.LastOffset < first {
			continue
		}
		abort := batch.Marker{CoordinatorEpoch: max(open[i].CoordinatorEpoch, 0)}
		marker := batch.NewMarker(e.ProducerID, open[i].Epoch, abort, open[i].TimestampMs)
		marker.SetBaseOffset(e.LastOffset)
		markers = append(markers, marker)
		open = slices.Delete(open, i, i+1)
		first = e.LastOffset + 1
	}
	return markers
}

// doubtOpen notes that the open transactions may have had their markers among lost offsets.
func (c *txnCheck) doubtOpen(lost Span) {
	for _, txn := range openTxns(&c.state) {
		if c.unresolved[txn.ProducerID] == nil {
			d := &doubt{producerID: txn.ProducerID, firstOffset: txn.TxnFirstOffset, lost: lost}
			c.doubts = append(c.doubts, d)
			c.unresolved[txn.ProducerID] = d
		}
	}
}

func (c *txnCheck) report(plan *plan, path string) {
	for _, d := range c.doubts {
		plan.note(path, "the transaction that producer %d began at offset %d may have lost its marker with %v; %s",
			d.producerID, d.firstOffset, d.lost, cmp.Or(d.outcome, "no later marker ends it, so read_committed consumers may stop there"))
	}
}

// readAborts returns the well-formed entries of a .txnindex file, which need not
// exist, and whether that is all it holds.
func readAborts(fsys vfs.FS, path string) (aborts []index.AbortEntry, whole bool, err error) {
	data, err := vfs.ReadFile(fsys, path)
	for raw := range slices.Chunk(data, index.AbortEntrySize) {
		if len(raw) == index.AbortEntrySize {
			if e, err := index.DecodeAbortEntry(raw); err == nil {
				aborts = append(aborts, e)
			}
		}
	}
	return aborts, len(aborts)*index.AbortEntrySize == len(data), ignoreMissing(err)
}

func (p *partition) writeAborts(f segmentFile, entries []index.AbortEntry) error {
	path := f.sibling(segment.AbortIndexSuffix)
	if len(entries) == 0 {
		return p.remove(path)
	}
	aborts := index.NewAborts(vfs.NewCache(p.fs, 1, 0), path+workSuffix, f.base)
	defer aborts.Close()
	for _, e := range entries {
		aborts.Add(e)
	}
	if err := aborts.Seal(); err != nil {
		return err
	}
	return p.publish(path)
}
