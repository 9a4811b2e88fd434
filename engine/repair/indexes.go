package repair

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"

	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

var errTornEntry = errors.New("the file ends inside an entry")

// entries reads an index file from front to back.
type entries struct {
	path     string
	file     vfs.File
	reader   *bufio.Reader
	current  []byte
	position int64 // of current
	done     bool
	// used is the size of the whole entries before any padding. Kafka preallocates
	// the indexes of an active segment, with zeros.
	used   int64
	padded bool
	torn   bool  // the file ends inside an entry
	err    error // may be fs.ErrNotExist
}

// openEntries leaves the cursor before the first entry.
func openEntries(fsys vfs.FS, path string, entrySize int) *entries {
	e := &entries{path: path, current: make([]byte, entrySize), position: int64(-entrySize)}
	if e.file, e.err = fsys.Open(path, os.O_RDONLY); e.err != nil {
		e.done = true
		return e
	}
	e.reader = bufio.NewReaderSize(io.NewSectionReader(e.file, 0, math.MaxInt64), 16<<10)
	e.err = e.measure()
	e.done = e.err != nil
	return e
}

func (e *entries) measure() error {
	info, err := e.file.Stat()
	if err != nil {
		return err
	}
	var chunk []byte
	nonZero, entrySize := info.Size, int64(len(e.current))
	for step := int64(64); nonZero > 0; step = min(16*step, chunkSize) {
		chunk = slices.Grow(chunk[:0], int(step))[:min(step, nonZero)]
		if _, err := e.file.ReadAt(chunk, nonZero-int64(len(chunk))); err != nil {
			return err
		}
		kept := len(trimZeros(chunk))
		if nonZero -= int64(len(chunk) - kept); kept > 0 {
			break
		}
	}
	e.used = min(nonZero+entrySize-1, info.Size) / entrySize * entrySize
	e.padded, e.torn = e.used+entrySize <= info.Size, info.Size%entrySize != 0
	return nil
}

func trimZeros(data []byte) []byte {
	if allZeros(data) {
		return nil
	}
	for data[len(data)-1] == 0 {
		data = data[:len(data)-1]
	}
	return data
}

func (e *entries) advance() bool {
	if e.position += int64(len(e.current)); !e.done && e.position < e.used {
		_, e.err = io.ReadFull(e.reader, e.current)
	}
	e.done = e.done || e.position >= e.used || e.err != nil
	return !e.done
}

func (e *entries) close() {
	if e.file != nil {
		_ = e.file.Close() // It was only read.
	}
}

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
			x.fail(x.position, max(x.entry.Offset, none), "the entry points at byte %d, where the next batch to be indexed does not start", x.entry.Position)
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
	if x.anyMs = max(x.anyMs, b.MaxTimestamp()); b.Count() != 0 {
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

// indexInterval is Kafka's default. A topic's own setting is not on the disk, and any works.
const indexInterval = 4096

// rebuildIndexes replaces a segment's offset and time indexes. It leaves the
// index of aborts alone, which knows things that a damaged log no longer does.
func (p *partition) rebuildIndexes(f segmentFile) error {
	info, err := p.fs.Stat(f.path)
	if err != nil {
		return err
	}
	f.size = info.Size
	cache := vfs.NewCache(p.fs, 2, 0)
	paths := []string{f.sibling(segment.TimeIndexSuffix), f.sibling(segment.OffsetIndexSuffix)}
	times, offsets := index.NewTimes(cache, paths[0]+workSuffix, f.base), index.NewOffsets(cache, paths[1]+workSuffix, f.base)
	defer times.Close()
	defer offsets.Close()
	if err := errors.Join(times.Create(), offsets.Create()); err != nil {
		return err
	}
	newest, indexedAt := index.TimeEntry{TimestampMs: batch.NoTimestamp}, int64(0)
	err = read(p.fs, f, none, func(piece *piece) error {
		b := piece.batch
		if b == nil || b.LastOffset()-f.base > segment.MaxSpan || piece.position > segment.MaxSpan {
			return nil
		}
		if b.MaxTimestamp() > newest.TimestampMs && b.Count() != 0 {
			newest = index.TimeEntry{TimestampMs: b.MaxTimestamp(), Offset: b.LastOffset()}
		}
		if piece.position-indexedAt > indexInterval {
			offsets.Add(index.OffsetEntry{Offset: b.LastOffset(), Position: piece.position})
			times.Add(newest)
			indexedAt = piece.position
		}
		if offsets.Due() {
			return errors.Join(offsets.Write(), times.Write())
		}
		return nil
	})
	times.Add(newest)
	if err = errors.Join(err, times.Seal(), offsets.Seal()); err != nil {
		return err
	}
	return p.publish(paths...)
}

// readAborts returns the well-formed entries of a .txnindex file, which need not
// exist, and whether that is all it holds.
func readAborts(fsys vfs.FS, path string) (aborts []index.AbortEntry, whole bool, err error) {
	data, err := vfs.ReadFile(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, true, nil
	}
	for raw := range slices.Chunk(data, index.AbortEntrySize) {
		if len(raw) == index.AbortEntrySize {
			if e, err := index.DecodeAbortEntry(raw); err == nil {
				aborts = append(aborts, e)
			}
		}
	}
	return aborts, len(aborts)*index.AbortEntrySize == len(data), err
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
