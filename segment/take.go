package segment

import (
	"fmt"
	"time"

	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

// A range goes to the socket as it is, and its reader can check all of a batch but its offset and leader epoch.
// So a read looks at each header first. The records are not checked, and need not be copied.

const (
	// Below smallBatchBytes, reading through a batch is cheaper than a system call for the next header.
	smallBatchBytes = 4 << 10
	// Above mappedWalkBytes, reading headers from the file is cheaper than having their pages mapped.
	mappedWalkBytes = 32 << 10
)

// take returns where a read of [start, stop) ends: after the last whole batch that fits the query's byte limit,
// or before one that is wrong. End is the offset at which the walker's part of the segment ends.
func (w *walker) take(q Query, start, stop, end int64) (int64, error) {
	if stop <= start {
		return start, nil
	}
	c := rangeCheck{walker: *w, query: q, start: start, stop: stop, limit: start + min(stop-start, q.MaxBytes), end: end}
	c.at = mark{offset: max(q.Offset, w.segment.base), position: start}
	c.sound = c.at
	if c.limit-start > mappedWalkBytes {
		c.mapped = vfs.View{}
	}
	err := c.run()
	*w = c.walker // It has the buffer. A pointer to w in c would move w to the heap.
	if c.sound.position == start {
		return start, err
	}
	if c.sound.position < stop {
		w.segment.remember(c.sound) // The reader comes back for it, and that read reports any fault.
	}
	return c.sound.position, nil
}

// rangeCheck is one read's walk over the headers of its batches.
type rangeCheck struct {
	walker
	query       Query
	start, stop int64 // Batches begin at both.
	limit       int64 // No batch but a first one may reach beyond it.
	end         int64 // An offset.

	at mark // What follows the batches that were stepped over.
	// sound is what follows those that may be served. A batch after a gap is not among them until the next leaves room for it.
	sound   mark
	last    int64 // The position of the last batch stepped over.
	batches int
	// smallRun is the size of the small batches that came last. The longer it is, the more is read at once.
	smallRun int64
	// epoch is due below the offset epochEnd, unless it is negative.
	epoch    int32
	epochEnd int64
}

func (c *rangeCheck) run() error {
	more, err := c.step()
	if !more || c.limit-c.at.position < batch.MinSize {
		return c.finish(err)
	}
	earlier := c.skipChecked()
	c.warm()
	for more && c.limit-c.at.position >= batch.MinSize {
		more, err = c.step()
	}
	err = c.finish(err)
	c.noteChecked(earlier)
	return err
}

// step checks the next batch and steps over it, if it fits.
func (c *rangeCheck) step() (fits bool, err error) {
	position := c.at.position
	b, err := c.headerAhead(position, batch.HeaderSize+min(4*c.smallRun, c.limit-position))
	if err != nil {
		return false, err
	}
	size, base := int64(b.Size()), b.BaseOffset()
	next := mark{offset: b.LastOffset() + 1, position: position + size}
	switch {
	case next.position > c.stop:
		return false, c.damage(position, fmt.Errorf("%w: its length, %d, reaches into another batch", batch.ErrCorrupt, size))
	case next.position > c.limit && (position > c.start || !c.query.AtLeastOne):
		return false, nil
	case next.position == c.size && next.offset != c.end:
		return false, c.damage(position, fmt.Errorf("%w: it ends at offset %d, and not at %d", batch.ErrCorrupt, next.offset-1, c.end-1))
	}
	if err := c.checkHeader(b, position); err != nil {
		return false, err
	}
	c.sound = c.at
	if base <= c.at.offset {
		c.sound = next
	}
	c.at, c.last = next, position
	c.batches++
	c.smallRun += size
	if size >= smallBatchBytes {
		c.smallRun = 0
	}
	return true, nil
}

// checkHeader may overwrite b.
func (c *rangeCheck) checkHeader(b batch.Batch, position int64) error {
	base := b.BaseOffset()
	if c.query.Epochs != nil {
		if base >= c.epochEnd {
			c.epoch, c.epochEnd = c.query.Epochs.Appended(base)
		}
		if epoch := b.LeaderEpoch(); epoch != c.epoch && epoch != -1 && c.epoch >= 0 {
			return c.damage(position, fmt.Errorf("%w: it has leader epoch %d where %d was due", batch.ErrCorrupt, epoch, c.epoch))
		}
	}
	if position == c.start && base < c.at.offset {
		return c.checkStraddles(b, position, c.at.offset)
	}
	return c.checkFollows(b, position, c.at.offset)
}

// finish settles a last batch that follows a gap. It is given what ended the walk, and returns why the range ends.
func (c *rangeCheck) finish(fault error) error {
	if c.sound == c.at {
		return fault
	}
	if err := c.checkPrecedes(c.last); err != nil {
		return err
	}
	c.sound = c.at
	return fault
}

// warm reads through a range that is not in the page cache. To the kernel its headers
// would be random reads: it would not read ahead, and each would wait for the disk.
func (c *rangeCheck) warm() {
	if c.limit-c.at.position <= headerBufferBytes || !c.file.Cold(c.limit-1) {
		return
	}
	for from := c.start; from < c.limit; from += headerBufferBytes {
		if c.fill(from, c.limit-from) != nil {
			return // The walk or the send meets it again.
		}
	}
}

const (
	// checkLasts is far less than a reply may wait for its socket after the check in any case.
	checkLasts = 100 * time.Millisecond
	// Fewer than rememberedBatches are so cheap to check that every read does.
	rememberedBatches = 16
)

// checkedRun is the batches that a read has checked lately.
type checkedRun struct {
	start int64 // A position.
	end   mark
	when  time.Time // Of the check of its first batch.
}

// skipChecked steps over the batches that an earlier read has checked. It returns that run, or the zero one.
func (c *rangeCheck) skipChecked() checkedRun {
	if !c.query.ReuseCheck {
		return checkedRun{}
	}
	s := c.segment
	s.mu.Lock()
	run := s.checked
	s.mu.Unlock()
	to := run.end
	if to.position > c.stop {
		to = mark{offset: c.query.Limit, position: c.stop}
	}
	if c.start < run.start || to.position <= c.at.position || to.position > c.limit || time.Since(run.when) > checkLasts {
		return checkedRun{}
	}
	c.at, c.sound = to, to
	return run
}

// noteChecked extends the run that was skipped, if there is one, and otherwise begins another.
func (c *rangeCheck) noteChecked(run checkedRun) {
	if run.when.IsZero() {
		if !c.query.ReuseCheck || c.batches < rememberedBatches {
			return
		}
		run = checkedRun{start: c.start, when: time.Now()}
	}
	if c.sound.position <= run.end.position {
		return
	}
	run.end = c.sound
	s := c.segment
	s.mu.Lock()
	defer s.mu.Unlock()
	s.checked = run
}
