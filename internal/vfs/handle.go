package vfs

import (
	"errors"
	"io/fs"
	"os"
	"slices"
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
	h.fileUsed = true
	f := h.file
	h.mu.Unlock()
	if opening {
		h.cache.files.shrink()
	}
	return f, nil
}

// Unpin undoes one Pin.
func (h *Handle) Unpin() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.pins--
	if h.closed {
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
	defer func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.pins--
		if !cached || h.closed {
			h.closeFileLocked()
		}
	}()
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

func (h *Handle) evictFile() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.fileUsed {
		h.closeFileLocked()
	}
	h.fileUsed = false
}

// Mapping is a mapped range of a Handle's file, valid until Release.
type Mapping struct {
	handle     *Handle
	region     Region
	start, end int64
	refs       int // Guarded by handle.mu.
}

// Mapped returns the file's mapping if there is one and it covers [start, end).
func (h *Handle) Mapped(start, end int64) *Mapping {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := h.current
	if m == nil || !m.Covers(start, end) {
		return nil
	}
	m.refs++
	h.mappingUsed = true
	return m
}

// Map maps [start, end) in place of the file's present mapping; start is
// page-aligned. If any byte below resident is not in memory it returns nil.
func (h *Handle) Map(start, end, resident int64) (*Mapping, error) {
	m := &Mapping{handle: h, start: start, end: end, refs: 1}
	err := h.Borrow(func(f File) (err error) {
		m.region, err = f.Map(start, end-start)
		return err
	})
	if err != nil {
		return nil, err
	}
	if !m.region.Resident(max(min(resident, end)-start, 0)) {
		return nil, m.region.Close()
	}
	h.mu.Lock()
	h.dropMappingLocked()
	h.live = append(h.live, m)
	if !h.closed {
		m.refs++
		h.current, h.mappingUsed = m, true
		h.cache.mappings.add(h)
	}
	h.mu.Unlock()
	h.cache.mappings.shrink()
	return m, nil
}

func (h *Handle) dropMappingLocked() {
	if m := h.current; m != nil {
		h.current = nil
		h.cache.mappings.remove(h)
		m.releaseLocked()
	}
}

func (h *Handle) evictMapping() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.mappingUsed {
		h.dropMappingLocked()
	}
	h.mappingUsed = false
}

// Covers reports whether [start, end) of the file is mapped.
func (m *Mapping) Covers(start, end int64) bool { return m.start <= start && end <= m.end }

// Slice returns [start, end) of the file. Touch it under [Guard].
func (m *Mapping) Slice(start, end int64) []byte { return m.region.Slice(start-m.start, end-start) }

// Release gives up the caller's reference.
func (m *Mapping) Release() {
	m.handle.mu.Lock()
	defer m.handle.mu.Unlock()
	m.releaseLocked()
}

func (m *Mapping) releaseLocked() {
	if m.refs--; m.refs > 0 {
		return
	}
	_ = m.region.Close() // munmap fails only on a range that was never mapped.
	m.handle.live = slices.DeleteFunc(m.handle.live, func(other *Mapping) bool { return other == m })
}
