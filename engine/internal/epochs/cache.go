package epochs

import (
	"sync"
)

// Cache is a log's history, and whether its checkpoint file is behind. It is safe for concurrent use.
type Cache struct {
	mu      sync.Mutex // Nothing is locked under it.
	history History
	dirty   bool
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
	c.change(func() bool { return c.history.Assign(epoch, offset) })
}

// TrimStart is [History.TrimStart].
func (c *Cache) TrimStart(offset int64) { c.change(func() bool { return c.history.TrimStart(offset) }) }

// TrimEnd is [History.TrimEnd].
func (c *Cache) TrimEnd(offset int64) { c.change(func() bool { return c.history.TrimEnd(offset) }) }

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
