package salvage

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

// AbortCheck replays a log's transactions, and holds each segment's index of aborts
// against them. The index may know more than the log: retention, compaction and
// damage remove a transaction's first records, but not its entry.
type AbortCheck struct {
	State producers.State
	// LastLoss is the last offset that a repair stood in for. A transaction that
	// began before it may have ended there.
	LastLoss int64

	// Of the current segment:
	path       string
	lastMarker map[int64]int64    // by producer
	stored     []index.AbortEntry // what its file holds
	whole      bool               // and nothing malformed
	known      []index.AbortEntry // that and what missing segments after it left, by marker
	right      []index.AbortEntry // what the file should hold
}

func byMarker(e index.AbortEntry, offset int64) int { return cmp.Compare(e.LastOffset, offset) }

// Open begins a segment, given the path of its index and of those that missing segments after it have left.
func (c *AbortCheck) Open(fsys vfs.FS, path string, orphans ...string) (err error) {
	c.path, c.right, c.lastMarker = path, nil, map[int64]int64{}
	if c.stored, c.whole, err = ReadAborts(fsys, path); err != nil {
		return err
	}
	c.known = slices.Clone(c.stored)
	for _, orphan := range orphans {
		more, _, err := ReadAborts(fsys, orphan)
		if err != nil {
			return err
		}
		c.known = append(c.known, more...)
	}
	slices.SortStableFunc(c.known, func(a, b index.AbortEntry) int { return byMarker(a, b.LastOffset) })
	c.State.Expire(math.MaxInt64) // Only open transactions matter, and there is no end to the others.
	return nil
}

// KnownFrom returns the entries of those files whose markers are at or after offset.
func (c *AbortCheck) KnownFrom(offset int64) []index.AbortEntry {
	i, _ := slices.BinarySearchFunc(c.known, offset, byMarker)
	return c.known[i:]
}

// See takes in a transactional batch, and returns the marker that it holds, if any.
func (c *AbortCheck) See(b batch.Batch) (marker batch.Marker, isMarker bool) {
	if b.Count() == 0 {
		return marker, false
	}
	txn, ended := c.State.Apply(b)
	if !b.IsControl() {
		return marker, false
	}
	marker, err := b.Marker()
	if err != nil {
		return marker, false
	}
	id, offset := b.ProducerID(), b.BaseOffset()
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
	return marker, true
}

// believes reports whether an entry hides all of the aborted records and no others.
func (c *AbortCheck) believes(e index.AbortEntry, producerID int64, replayed producers.Ended, ended bool) bool {
	if previous, ok := c.lastMarker[producerID]; e.ProducerID != producerID || (ok && e.FirstOffset <= previous) {
		return false
	}
	return !ended || ((e.FirstOffset <= replayed.FirstOffset || replayed.FirstOffset < c.LastLoss) &&
		(e.LastStable <= replayed.LastStable || replayed.LastStable < c.LastLoss))
}

// Finish returns what the segment's index should hold, and a fault unless it does.
func (c *AbortCheck) Finish(active bool) ([]index.AbortEntry, *IndexFault) {
	same := 0
	for same < min(len(c.stored), len(c.right)) && c.stored[same] == c.right[same] {
		same++
	}
	if c.whole && same == len(c.stored) && (same == len(c.right) || active) {
		return c.right, nil
	}
	fault := &IndexFault{
		Path: c.path, Problem: "the entry matches no aborted transaction",
		Position: int64(same * index.AbortEntrySize), First: none, Last: none,
	}
	if same < len(c.right) {
		e := c.right[same]
		fault.First, fault.Last = e.FirstOffset, e.LastOffset
		fault.Problem = fmt.Sprintf("the entry for an aborted transaction of producer %d is missing or wrong", e.ProducerID)
	}
	return c.right, fault
}

// MaxMalformed is how many bad entries it takes to give a file up as garbage.
const MaxMalformed = 4096

// ReadAborts returns the well-formed entries of a .txnindex file, which need not
// exist, and whether that is all it holds.
func ReadAborts(fsys vfs.FS, path string) (aborts []index.AbortEntry, whole bool, err error) {
	file := OpenEntries(fsys, path, index.AbortEntrySize)
	defer file.Close()
	malformed := 0
	for malformed < MaxMalformed && file.Advance() {
		if e, err := index.DecodeAbortEntry(file.Current); err == nil {
			aborts = append(aborts, e)
		} else {
			malformed++
		}
	}
	return aborts, malformed == 0 && !file.padded && !file.Torn, vfs.IgnoreMissing(file.Err)
}
