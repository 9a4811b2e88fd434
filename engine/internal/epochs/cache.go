package epochs

import (
	"math"
	"sync"
)

// Cache is a log's history, and whether its checkpoint file is behind. It is safe for concurrent use.
type Cache struct {
	mu      sync.Mutex // Nothing is locked under it.
	history History
	dirty   bool
	// sureFrom is where the part of the history begins that was made as batches were appended.
	// The rest comes from the file, which has no checksum, or has given way to an epoch that fell.
	sureFrom int64
}

// Set replaces the history.
func (c *Cache) Set(history History, dirty bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.history, c.dirty = history, dirty
}

// change applies an edit that reports whether it changed anything.
func (c *Cache) change(edit func() bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dirty = edit() || c.dirty
}

// Assign is [History.Assign].
func (c *Cache) Assign(epoch int32, offset int64) {
	c.change(func() bool {
		if 0 <= epoch && epoch < c.history.Latest() {
			c.sureFrom = max(c.sureFrom, offset)
		}
		return c.history.Assign(epoch, offset)
	})
}

// Loaded says that the history below a log's end was not made by appending.
func (c *Cache) Loaded(end int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sureFrom = end
}

// Sure returns the history, and the offset from which a batch that contradicts it must be wrong.
func (c *Cache) Sure() (history History, from int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.history, c.sureFrom
}

// Appended returns the epoch of the batches that begin in [offset, end), or None if it is not sure.
func (c *Cache) Appended(offset int64) (epoch int32, end int64) {
	history, from := c.Sure()
	if offset < from {
		return None, from
	}
	n := history.countUpTo(offset)
	if n == len(history) {
		return history.Latest(), math.MaxInt64
	}
	return history[:n].Latest(), history[n].Start
}

// TrimStart is [History.TrimStart].
func (c *Cache) TrimStart(offset int64) { c.change(func() bool { return c.history.TrimStart(offset) }) }

// TrimEnd is [History.TrimEnd].
func (c *Cache) TrimEnd(offset int64) {
	c.change(func() bool {
		c.sureFrom = min(c.sureFrom, offset)
		return c.history.TrimEnd(offset)
	})
}

// MarkDirty has the file written again.
func (c *Cache) MarkDirty() { c.change(func() bool { return true }) }

// History returns the history as it is now.
func (c *Cache) History() History {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.history
}

// At is [History.At].
func (c *Cache) At(offset int64) int32 { return c.History().At(offset) }

// TakeDirty returns the history if the file is behind. The caller writes it, or calls MarkDirty.
func (c *Cache) TakeDirty() (history History, dirty bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	dirty, c.dirty = c.dirty, false
	return c.history, dirty
}
