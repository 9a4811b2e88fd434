package scrub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"

	"github.com/millrace-broker/millrace/engine/internal/epochs"
	"github.com/millrace-broker/millrace/engine/internal/salvage"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// maxHoles bounds what is remembered of one segment. The last hole takes in all that lie beyond it.
const maxHoles = 32

// Target is a segment as it was at one moment.
type Target struct {
	Segment *segment.Segment
	Version uint64
	File    salvage.File
	// Closed means that its indexes are complete, and are to be checked.
	Closed bool
	// IndexBytes has, by suffix, how much the broker counts on finding in each of those.
	IndexBytes map[string]int64
	// Next is where the segment after it begins. For the active one it is above every offset.
	Next int64
	// Epochs is what the leader epochs of the batches below EpochsEnd are held against.
	Epochs    epochs.History
	EpochsEnd int64
	// EpochsSureFrom is the offset from which that history needs no batch to bear it out.
	EpochsSureFrom int64

	// The nearest batches in other segments. They are read only to judge the epoch of a batch at this one's edge.
	before, after place
}

// place is where a batch lies. The zero place stands for none.
type place struct {
	path     string
	position int64
}

// NewTarget describes the ith of a log's segments. The caller keeps them from being cut or renamed meanwhile.
func NewTarget(list []*segment.Segment, i int) Target {
	s := list[i]
	t := Target{Segment: s, Version: s.Version(), Closed: i+1 < len(list), Next: math.MaxInt64}
	if t.Closed {
		t.Next, t.IndexBytes = list[i+1].Base(), s.IndexBytes()
	}
	if i > 0 && list[i-1].Size() > 0 {
		t.before = place{list[i-1].Path(), list[i-1].LastPosition()}
	}
	if t.Closed && list[i+1].Size() > 0 {
		t.after = place{path: list[i+1].Path()}
	}
	size, end := s.Reach()
	t.File = salvage.File{Path: s.Path(), Size: size, Base: s.Base(), Limit: end, End: end, KeepEpochs: true}
	return t
}

// Findings are what is wrong with a Target, unless it has changed while it was read.
type Findings struct {
	Holes []segment.Hole
	// Short means that the file of batches is missing or cut.
	Short bool
	// BadIndex and BadAborts say what is wrong with the sparse indexes, and with that of aborted transactions.
	// Neither can be judged where there are holes.
	BadIndex, BadAborts error
}

// Clean reports whether nothing is wrong.
func (f *Findings) Clean() bool {
	return len(f.Holes) == 0 && !f.Short && f.BadIndex == nil && f.BadAborts == nil
}

// Check reads a whole segment from the disk, as fast as it can.
func Check(ctx context.Context, fsys vfs.FS, t Target) (Findings, error) {
	c := &check{Target: t, disk: &uncached{FS: fsys}}
	defer c.close()
	_, err := c.advance(ctx, math.MaxInt64)
	return c.found, err
}

// check is the reading of one segment, which can be left and taken up again. It holds no lock.
type check struct {
	Target
	disk  *uncached
	found Findings

	file    vfs.File // Nil until the check has begun.
	source  tolerant
	reader  *salvage.Reader
	indexes []salvage.IndexCheck
	aborts  salvage.AbortCheck

	// Where the last intact batch ends.
	position, next int64
	// cause is what is wrong with the bytes from there on, or nil.
	cause error
	// last is that batch. It is damage if its epoch contradicts the history, and its neighbours bear the history out.
	// A history from the file is not enough alone, as that has no checksum either.
	last                    segment.Hole
	lastBase                int64
	lastContradicts         bool
	lastEpoch, earlierEpoch int32
}

// advance reads about so many bytes, and reports whether that was the rest.
func (c *check) advance(ctx context.Context, bytes int64) (done bool, err error) {
	c.disk.ctx = ctx
	if c.file == nil {
		if err := c.begin(); err != nil || c.file == nil {
			return true, err
		}
	}
	var p salvage.Piece
	for before := c.disk.cost; c.reader.More(); {
		if c.disk.cost-before >= bytes {
			return false, nil
		}
		if err := c.reader.Read(&p); err != nil {
			return true, err
		}
		c.take(&p)
	}
	c.endBatches()
	return true, c.endIndexes()
}

// begin opens the files by name: a descriptor that the broker holds would not show that one is gone.
func (c *check) begin() error {
	c.next = c.File.Base
	f, err := c.disk.Open(c.File.Path, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) || blamesFile(err) {
		c.found.Short, c.cause = !blamesFile(err), err
		c.endHole(c.File.Size, c.File.Limit)
		return nil
	} else if err != nil {
		return err
	}
	c.file, c.source = f, tolerant{file: f}
	info, err := f.Stat()
	if err != nil {
		return err
	}
	present := c.File
	if info.Size < present.Size {
		c.found.Short, present.Size, present.End = true, info.Size, -1
	}
	c.reader = salvage.NewReader(&c.source, present, 0, epochs.None)
	if !c.Closed {
		return nil
	}
	c.indexes = salvage.CheckIndexes(c.disk, c.File)
	err = c.aborts.Open(c.disk, c.File.Sibling(segment.AbortIndexSuffix))
	if blamesFile(err) {
		c.found.BadAborts, err = err, nil
	}
	return err
}

func (c *check) take(p *salvage.Piece) {
	b := p.Batch
	if p.Fault != nil {
		c.cause = cmp.Or(c.cause, p.Fault)
		return
	}
	c.judgeLastEpoch(b)
	if c.cause != nil {
		c.endHole(p.Position, salvage.FirstOffset(b))
	}
	c.last = segment.Hole{From: c.next, To: b.LastOffset() + 1, Position: p.Position, End: p.Position + p.Size}
	c.position, c.next = c.last.End, c.last.To
	for _, x := range c.indexes {
		x.See(p.Position, b)
	}
	if c.Closed && b.IsTransactional() {
		c.aborts.See(b)
	}
}

// judgeLastEpoch is given the batch that follows the last one, or nil at the end.
func (c *check) judgeLastEpoch(following batch.Batch) {
	if c.lastHasWrongEpoch(following) {
		c.last.Cause = fmt.Sprintf("the batch's leader epoch, %d, is wrong", c.lastEpoch)
		c.add(c.last)
	}
	if following == nil {
		return
	}
	c.lastBase, c.lastContradicts = following.BaseOffset(), contradicts(c.Epochs, following)
	c.earlierEpoch, c.lastEpoch = c.lastEpoch, following.LeaderEpoch()
}

func (c *check) lastHasWrongEpoch(following batch.Batch) bool {
	if len(c.Epochs) == 0 || c.last.End == 0 || c.last.To > c.EpochsEnd {
		return false
	}
	if c.lastContradicts && c.lastBase >= c.EpochsSureFrom {
		return true
	}
	before, after := c.earlierEpoch, c.Epochs.Latest() // No batch is newer than the log's latest epoch.
	if c.last.Position == 0 {
		before = c.epochAt(c.before, epochs.None)
	}
	// A history that was built from a lowered epoch agrees with it, and has lost the epoch before it.
	lowered := c.lastEpoch < before && c.Epochs.At(c.last.From-1) < before
	if !c.lastContradicts && !lowered {
		return false
	}
	if following != nil {
		after = following.LeaderEpoch()
	} else {
		after = c.epochAt(c.after, after)
	}
	hasAfter := following != nil || c.after.path != ""
	return epochs.OutOfOrder(before, c.lastEpoch, after) || hasAfter && c.lastEpochIsForeign(before, after)
}

// lastEpochIsForeign reports whether the history lacks the last batch's epoch altogether, and agrees with those of both
// its neighbours, of which one has the epoch that is due. No wrong number in the file leads to that.
func (c *check) lastEpochIsForeign(before, after int32) bool {
	due := c.Epochs.At(c.lastBase)
	listed := slices.ContainsFunc(c.Epochs, func(e epochs.Entry) bool { return e.Epoch == c.lastEpoch })
	agrees := before == c.Epochs.At(c.last.From-1) && after == c.Epochs.At(c.last.To)
	return c.lastContradicts && !listed && agrees && (before == due || after == due)
}

// epochAt returns the leader epoch of a batch in another segment, or else the fallback. That segment has its own check.
func (c *check) epochAt(p place, fallback int32) int32 {
	if p.path == "" {
		return fallback
	}
	header := make(batch.Batch, batch.HeaderSize)
	err := vfs.With(c.disk, p.path, os.O_RDONLY, func(f vfs.File) error {
		_, err := f.ReadAt(header, p.position)
		return err
	})
	if err != nil || !header.Plausible() {
		return fallback
	}
	return header.LeaderEpoch()
}

// contradicts reports whether a batch has another leader epoch than the history gives it. No checksum covers the epoch.
func contradicts(history epochs.History, b batch.Batch) bool {
	known := history.At(b.BaseOffset())
	return known != epochs.None && b.LeaderEpoch() != epochs.None && b.LeaderEpoch() != known
}

// endBatches makes sure that the segment reaches as far as the log believes, and so joins the next.
func (c *check) endBatches() {
	c.judgeLastEpoch(nil)
	switch {
	case c.found.Short:
		c.cause = fmt.Errorf("the file was cut short of its %d bytes", c.File.Size)
	case c.cause == nil && c.next < c.File.End && c.File.Size > 0:
		c.cause = fmt.Errorf("the last batch ends at offset %d, where %d was due", c.next-1, c.File.End-1)
		c.position, c.next = c.last.Position, c.last.From
	case c.cause == nil:
		return
	}
	c.endHole(c.File.Size, c.File.Limit)
}

// endHole ends the damage that follows the last intact batch.
func (c *check) endHole(position, offset int64) {
	cause := cmp.Or(c.source.failure, c.cause)
	c.add(segment.Hole{From: c.next, To: offset, Position: c.position, End: position, Cause: cause.Error()})
	c.cause, c.source.failure = nil, nil
}

func (c *check) add(h segment.Hole) {
	holes := c.found.Holes
	switch n := len(holes); {
	case h.From >= h.To || h.Position >= h.End: // An empty segment has nothing to lose.
	case n == maxHoles || n > 0 && holes[n-1].End >= h.Position:
		holes[n-1].To, holes[n-1].End = h.To, h.End
	default:
		c.found.Holes = append(c.found.Holes, h)
	}
}

func (c *check) endIndexes() error {
	if !c.Closed || len(c.found.Holes) > 0 {
		c.found.BadAborts = nil
		return nil
	}
	for _, x := range c.indexes {
		fault, err := x.Finish(false)
		if err != nil && !blamesFile(err) {
			return err
		}
		c.found.BadIndex = cmp.Or(c.found.BadIndex, err, describe(fault))
	}
	_, fault := c.aborts.Finish(false)
	c.found.BadIndex = cmp.Or(c.found.BadIndex, c.checkSize(segment.OffsetIndexSuffix), c.checkSize(segment.TimeIndexSuffix))
	c.found.BadAborts = cmp.Or(c.found.BadAborts, describe(fault), c.checkSize(segment.AbortIndexSuffix))
	return nil
}

// checkSize finds an index that was cut between two entries, which may still agree with the batches.
func (c *check) checkSize(suffix string) error {
	path, want := c.File.Sibling(suffix), c.IndexBytes[suffix]
	if want == 0 {
		return nil
	}
	info, err := c.disk.Stat(path)
	if err == nil && info.Size < want {
		return fmt.Errorf("%s was cut short of its %d bytes", path, want)
	}
	return err
}

func describe(fault *salvage.IndexFault) error {
	if fault == nil {
		return nil
	}
	return fmt.Errorf("%s: %s", fault.Path, fault.Problem)
}

func (c *check) close() {
	if c.file != nil {
		_ = c.file.Close() // It was only read.
	}
	if c.reader != nil {
		c.reader.Release()
	}
	for _, x := range c.indexes {
		x.Close()
	}
}
