package salvage

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Missing is the problem of a file that is not there.
const Missing = "the file is missing"

// IndexFault is the first thing that is wrong with an index.
type IndexFault struct {
	Path, Problem string
	Position      int64 // In the index, or -1.
	First, Last   int64 // The offsets that it concerns, or -1.
}

// IndexCheck follows the batches of a segment through one of its sparse indexes, up to the first fault.
type IndexCheck interface {
	See(position int64, b batch.Batch)
	// Finish returns the fault, if any. The index of an active segment may lag.
	Finish(active bool) (*IndexFault, error)
	Close()
}

// CheckIndexes begins the checks of a segment's offset and time indexes.
func CheckIndexes(fsys vfs.FS, f File) []IndexCheck {
	return []IndexCheck{newOffsetCheck(fsys, f), newTimeCheck(fsys, f)}
}

// cursor is what the two sparse indexes have in common.
type cursor struct {
	*Entries
	segment File
	fault   *IndexFault
}

func (c *cursor) fail(position, offset int64, format string, args ...any) {
	if c.fault == nil {
		c.fault = &IndexFault{Path: c.path, Problem: fmt.Sprintf(format, args...), Position: position, First: offset, Last: offset}
	}
	c.done = true
}

func (c *cursor) verdict(active bool) (*IndexFault, error) {
	switch {
	case errors.Is(c.Err, fs.ErrNotExist) && c.segment.Size == 0:
	case errors.Is(c.Err, fs.ErrNotExist):
		return &IndexFault{Path: c.path, Problem: Missing, Position: none, First: none, Last: none}, nil
	case c.Err != nil:
		return nil, c.Err
	case c.Torn:
		c.fail(c.Used, none, "%v", ErrTornEntry)
	case c.padded && !active:
		c.fail(c.Used, none, "the file ends in zeros, which a broker would take for entries")
	}
	return c.fault, nil
}

// offsetCheck wants each entry's position at the start of a batch, and its offset
// at the end of that batch or, as a follower writes them, of one before the next entry.
type offsetCheck struct {
	cursor
	entry index.OffsetEntry
	// open is the offset of the last entry passed, until a batch has matched it.
	open, openAt int64
}

func newOffsetCheck(fsys vfs.FS, f File) *offsetCheck {
	x := &offsetCheck{open: none}
	x.segment, x.Entries = f, OpenEntries(fsys, f.Sibling(segment.OffsetIndexSuffix), index.OffsetEntrySize)
	x.next()
	return x
}

func (x *offsetCheck) next() {
	if x.Advance() {
		x.entry = index.DecodeOffsetEntry(x.Current, x.segment.Base)
	}
}

const noSuchOffset = "no batch near the entry's position ends at its offset"

func (x *offsetCheck) See(position int64, b batch.Batch) {
	if !x.done && x.entry.Position <= position {
		switch {
		case x.open != none:
			x.fail(x.openAt, x.open, noSuchOffset)
		case x.entry.Position < position || x.entry.Offset < x.segment.Base:
			x.fail(x.Position, max(x.entry.Offset, none), "the entry points at byte %d, where the next batch to be indexed does not start",
				x.entry.Position)
		case b.Magic() < 2 || x.entry.Offset == b.BaseOffset(): // Older brokers indexed first offsets.
			if x.entry.Offset < FirstOffset(b) {
				x.fail(x.Position, x.entry.Offset, noSuchOffset)
			}
		default:
			x.open, x.openAt = x.entry.Offset, x.Position
		}
		x.next()
	}
	if x.open == b.LastOffset() {
		x.open = none
	}
}

func (x *offsetCheck) Finish(active bool) (*IndexFault, error) {
	if x.open != none {
		x.fail(x.openAt, x.open, noSuchOffset)
	} else if !x.done {
		x.fail(x.Position, max(x.entry.Offset, none), "the entry points at byte %d, beyond the last batch", x.entry.Position)
	}
	return x.verdict(active)
}

// timeCheck wants each entry to hold the largest timestamp up to its offset.
type timeCheck struct {
	cursor
	entry            index.TimeEntry
	indexedMs, maxMs int64
	// anyMs is maxMs with empty batches counted, as Kafka counts them.
	anyMs int64
}

func newTimeCheck(fsys vfs.FS, f File) *timeCheck {
	x := &timeCheck{indexedMs: batch.NoTimestamp, maxMs: batch.NoTimestamp, anyMs: batch.NoTimestamp}
	x.segment, x.Entries = f, OpenEntries(fsys, f.Sibling(segment.TimeIndexSuffix), index.TimeEntrySize)
	x.next()
	return x
}

func (x *timeCheck) next() {
	if x.Advance() {
		x.entry = index.DecodeTimeEntry(x.Current, x.segment.Base)
	}
}

func (x *timeCheck) See(_ int64, b batch.Batch) {
	x.anyMs = max(x.anyMs, b.MaxTimestamp())
	if b.Count() != 0 {
		x.maxMs = max(x.maxMs, b.MaxTimestamp())
	}
	for ; !x.done && x.entry.Offset <= b.LastOffset(); x.next() {
		if ms := x.entry.TimestampMs; ms != x.maxMs && ms != x.anyMs || ms <= x.indexedMs || x.entry.Offset < x.segment.Base {
			x.fail(x.Position, max(x.entry.Offset, none), "the entry has timestamp %d, but the largest up to its offset is %d",
				x.entry.TimestampMs, x.maxMs)
			return
		}
		x.indexedMs = x.entry.TimestampMs
	}
}

func (x *timeCheck) Finish(active bool) (*IndexFault, error) {
	if x.maxMs == 0 && x.Used == 0 && x.padded { // The one true entry looks like padding.
		x.indexedMs, x.padded = 0, false
	}
	if !x.done {
		x.fail(x.Position, x.entry.Offset, "the entry's offset is beyond the last batch")
	}
	if fault, err := x.verdict(active); fault != nil || err != nil {
		return fault, err
	}
	if !active && x.indexedMs < x.maxMs {
		x.fail(x.Position, none, "it lacks the segment's largest timestamp, %d, by which retention goes", x.maxMs)
	}
	return x.fault, nil
}
