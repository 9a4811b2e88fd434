package vfs

import (
	"errors"
	"io/fs"
	"os"
	"sync"
)

// Handle stands for one file, which it opens and maps on demand and which its
// [Cache] may close and unmap whenever nobody is using it.
type Handle struct {
	cache *Cache

	mu          sync.Mutex
	path        string
	closed      bool
	file        File
	pins        int
	fileUsed    bool
	current     *Mapping   // What Mapped offers; holds one reference.
	live        []*Mapping // current, and earlier ones that are still being read.
	mappingUsed bool
}

// Path returns the file's present name.
func (h *Handle) Path() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.path
}

// Moved records that the file has a new name.
func (h *Handle) Moved(path string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.path = path
}

// Rename renames the file, with no moment at which Pin would miss it.
func (h *Handle) Rename(path string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if path == h.path {
		return nil
	}
	if err := h.cache.Rename(h.path, path); err != nil {
		return err
	}
	h.path = path
	return nil
}

// Pin returns the open file, which stays open until Unpin, even past Close.
func (h *Handle) Pin() (File, error) {
	h.mu.Lock()
	if h.closed {
		defer h.mu.Unlock()
		return nil, &fs.PathError{Op: "open", Path: h.path, Err: fs.ErrClosed}
	}
	opening := h.file == nil
	if opening {
		f, err := h.cache.Open(h.path, os.O_RDWR)
		if err != nil {
			h.mu.Unlock()
			return nil, err
		}
		h.file = f
		h.cache.files.add(h)
	}
	h.pins++
	if h.pins == 1 {
		h.cache.pinned.Add(1)
	}
	h.fileUsed = true
	f := h.file
	h.mu.Unlock()
	if opening {
		h.cache.files.shrink()
	}
	return f, nil
}

// Unpin undoes one Pin.
func (h *Handle) Unpin() { h.unpin(true) }

// unpin closes the file unless it is wanted and the cache has room for it.
func (h *Handle) unpin(keep bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.pins--
	if h.pins == 0 {
		h.cache.pinned.Add(-1)
	}
	if files := &h.cache.files; !keep || h.closed || files.size() > files.limit {
		h.closeFileLocked()
	}
}

// Borrow runs use on the file without keeping a descriptor that was not cached before.
func (h *Handle) Borrow(use func(File) error) error {
	h.mu.Lock()
	cached := h.file != nil
	h.mu.Unlock()
	f, err := h.Pin()
	if err != nil {
		return err
	}
	defer h.unpin(cached)
	return use(f)
}

// Sync makes the file's contents durable.
func (h *Handle) Sync() error { return h.Borrow(File.Sync) }

// Truncate shortens the file. Slices of its mappings keep their old contents.
// The caller keeps new readers away meanwhile.
func (h *Handle) Truncate(size int64) error {
	return h.Borrow(func(f File) error {
		info, err := f.Stat()
		if err != nil {
			return err
		}
		h.mu.Lock()
		h.dropMappingLocked()
		for _, m := range h.live {
			err = errors.Join(err, m.region.Detach(max(min(m.end, info.Size)-m.start, 0)))
		}
		h.mu.Unlock()
		if err != nil {
			return err
		}
		return f.Truncate(size)
	})
}

// Close releases the descriptor and the mapping as soon as they are out of use.
func (h *Handle) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	h.closeFileLocked()
	h.dropMappingLocked()
}

func (h *Handle) closeFileLocked() {
	if h.file == nil || h.pins > 0 {
		return
	}
	_ = h.file.Close() // Only a sync vouches for data, and it reports failed writes.
	h.file = nil
	h.cache.files.remove(h)
}

// closeIfIdle reports whether it freed a descriptor. It does not wait, as the caller may hold another handle's lock.
func (h *Handle) closeIfIdle() bool {
	if !h.mu.TryLock() {
		return false
	}
	defer h.mu.Unlock()
	idle := h.file != nil && h.pins == 0
	h.closeFileLocked()
	return idle
}

// evictFile passes over a handle that is locked, as its holder may be waiting for a stalled disk.
func (h *Handle) evictFile() {
	if !h.mu.TryLock() {
		return
	}
	defer h.mu.Unlock()
	if !h.fileUsed {
		h.closeFileLocked()
	}
	h.fileUsed = false
}
