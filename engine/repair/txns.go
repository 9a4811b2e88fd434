package repair

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/engine/internal/salvage"
	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// markerSize is the size of every transaction marker as it was first written.
var markerSize = int64(len(batch.NewMarker(0, 0, batch.Marker{}, 0)))

// txnCheck also follows the transactions that may have lost their markers.
type txnCheck struct {
	salvage.AbortCheck
	doubts     []*doubt
	unresolved map[int64]*doubt // by producer
}

// doubt is a transaction that was open where offsets were lost.
type doubt struct {
	producerID, firstOffset int64
	lost                    Span
	outcome                 string
}

func (c *txnCheck) open(p *partition, f segmentFile) error {
	var orphans []string
	for _, orphan := range p.listing.Orphans {
		if orphan.Offset > f.base && orphan.Offset < f.limit && orphan.Suffix == segment.AbortIndexSuffix {
			orphans = append(orphans, p.pathOf(orphan.Offset, orphan.Suffix))
		}
	}
	return c.Open(p.fs, f.sibling(segment.AbortIndexSuffix), orphans...)
}

// see takes in a transactional batch.
func (c *txnCheck) see(b batch.Batch) {
	marker, isMarker := c.See(b)
	if d := c.unresolved[b.ProducerID()]; isMarker && d != nil {
		d.outcome = fmt.Sprintf("it now ends with the %s marker at offset %d", markerName(marker), b.BaseOffset())
		delete(c.unresolved, b.ProducerID())
	}
}

func markerName(m batch.Marker) string {
	if m.Commit {
		return "commit"
	}
	return "abort"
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
	open := openTxns(&c.State)
	for _, e := range c.KnownFrom(first) {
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
	for _, txn := range openTxns(&c.State) {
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
