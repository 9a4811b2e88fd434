package repair

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// indexCheck follows the batches of a segment through one of its indexes, up to the first fault.
type indexCheck interface {
	see(position int64, b batch.Batch)
	// finish returns the fault, if any. The index of an active segment may lag.
	finish(active bool) (*Finding, error)
	close()
}

// cursor is what the two sparse indexes have in common.
type cursor struct {
	*entries
	segment segmentFile
	fault   *Finding
}

func (c *cursor) fail(position, offset int64, format string, args ...any) {
	if c.fault == nil {
		c.fault = &Finding{File: c.path, Position: &position, Problem: fmt.Sprintf(format, args...)}
		if offset != none {
			c.fault.Offsets = &Span{offset, offset}
		}
	}
	c.done = true
}

func (c *cursor) verdict(active bool) (*Finding, error) {
	switch {
	case errors.Is(c.err, fs.ErrNotExist) && c.segment.size == 0:
	case errors.Is(c.err, fs.ErrNotExist):
		return &Finding{File: c.path, Problem: missing}, nil
	case c.err != nil:
		return nil, c.err
	case c.torn:
		c.fail(c.used, none, "%v", errTornEntry)
	case c.padded && !active:
		c.fail(c.used, none, "the file ends in zeros, which a broker would take for entries")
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

func newOffsetCheck(fsys vfs.FS, f segmentFile) *offsetCheck {
	x := &offsetCheck{open: none}
	x.segment, x.entries = f, openEntries(fsys, f.sibling(segment.OffsetIndexSuffix), index.OffsetEntrySize)
	x.next()
	return x
}

func (x *offsetCheck) next() {
	if x.advance() {
		x.entry = index.DecodeOffsetEntry(x.current, x.segment.base)
	}
}

const noSuchOffset = "no batch near the entry's position ends at its offset"

func (x *offsetCheck) see(position int64, b batch.Batch) {
	if !x.done && x.entry.Position <= position {
		switch {
		case x.open != none:
			x.fail(x.openAt, x.open, noSuchOffset)
		case x.entry.Position < position || x.entry.Offset < x.segment.base:
			x.fail(x.position, max(x.entry.Offset, none), "the entry points at byte %d, where the next batch to be indexed does not start",
				x.entry.Position)
		case b.Magic() < 2 || x.entry.Offset == b.BaseOffset(): // Older brokers indexed first offsets.
			if x.entry.Offset < firstOffset(b) {
				x.fail(x.position, x.entry.Offset, noSuchOffset)
			}
		default:
			x.open, x.openAt = x.entry.Offset, x.position
		}
		x.next()
	}
	if x.open == b.LastOffset() {
		x.open = none
	}
}

func (x *offsetCheck) finish(active bool) (*Finding, error) {
	if x.open != none {
		x.fail(x.openAt, x.open, noSuchOffset)
	} else if !x.done {
		x.fail(x.position, max(x.entry.Offset, none), "the entry points at byte %d, beyond the last batch", x.entry.Position)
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

func newTimeCheck(fsys vfs.FS, f segmentFile) *timeCheck {
	x := &timeCheck{indexedMs: batch.NoTimestamp, maxMs: batch.NoTimestamp, anyMs: batch.NoTimestamp}
	x.segment, x.entries = f, openEntries(fsys, f.sibling(segment.TimeIndexSuffix), index.TimeEntrySize)
	x.next()
	return x
}

func (x *timeCheck) next() {
	if x.advance() {
		x.entry = index.DecodeTimeEntry(x.current, x.segment.base)
	}
}

func (x *timeCheck) see(_ int64, b batch.Batch) {
	x.anyMs = max(x.anyMs, b.MaxTimestamp())
	if b.Count() != 0 {
		x.maxMs = max(x.maxMs, b.MaxTimestamp())
	}
	for ; !x.done && x.entry.Offset <= b.LastOffset(); x.next() {
		if ms := x.entry.TimestampMs; ms != x.maxMs && ms != x.anyMs || ms <= x.indexedMs || x.entry.Offset < x.segment.base {
			x.fail(x.position, max(x.entry.Offset, none), "the entry has timestamp %d, but the largest up to its offset is %d",
				x.entry.TimestampMs, x.maxMs)
			return
		}
		x.indexedMs = x.entry.TimestampMs
	}
}

func (x *timeCheck) finish(active bool) (*Finding, error) {
	if x.maxMs == 0 && x.used == 0 && x.padded { // The one true entry looks like padding.
		x.indexedMs, x.padded = 0, false
	}
	if !x.done {
		x.fail(x.position, x.entry.Offset, "the entry's offset is beyond the last batch")
	}
	if fault, err := x.verdict(active); fault != nil || err != nil {
		return fault, err
	}
	if !active && x.indexedMs < x.maxMs {
		x.fail(x.position, none, "it lacks the segment's largest timestamp, %d, by which retention goes", x.maxMs)
	}
	return x.fault, nil
}
