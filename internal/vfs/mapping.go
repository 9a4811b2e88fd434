package vfs

import (
	"fmt"
	"runtime/debug"
	"slices"
	"syscall"
)

// Mapping is a mapped range of a Handle's file, valid until Release. It is read through a [View].
type Mapping struct {
	handle     *Handle
	region     Region
	start, end int64
	loaded     loadedPages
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
	m := &Mapping{handle: h, start: start, end: end, loaded: newLoadedPages(end - start), refs: 1}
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

// Unmap drops the file's mapping as soon as it is out of use.
func (h *Handle) Unmap() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.dropMappingLocked()
}

func (h *Handle) dropMappingLocked() {
	if m := h.current; m != nil {
		h.current = nil
		h.cache.mappings.remove(h)
		m.releaseLocked()
	}
}

// evictMapping passes over a handle that is locked, as evictFile does.
func (h *Handle) evictMapping() {
	if !h.mu.TryLock() {
		return
	}
	defer h.mu.Unlock()
	if !h.mappingUsed {
		h.dropMappingLocked()
	}
	h.mappingUsed = false
}

// Covers reports whether [start, end) of the file is mapped.
func (m *Mapping) Covers(start, end int64) bool { return m.start <= start && end <= m.end }

// Release gives up the caller's reference.
func (m *Mapping) Release() {
	m.handle.mu.Lock()
	defer m.handle.mu.Unlock()
	m.releaseLocked()
}

func (m *Mapping) releaseLocked() {
	m.refs--
	if m.refs > 0 {
		return
	}
	_ = m.region.Close() // munmap fails only on a range that was never mapped.
	m.handle.live = slices.DeleteFunc(m.handle.live, func(other *Mapping) bool { return other == m })
}

// errFault means that the disk cannot supply a mapped page, or that the file no longer has it.
var errFault = fmt.Errorf("read a mapped file: %w", syscall.EIO)

// Guard runs read, which touches mapped memory. A page that the disk cannot
// supply becomes an I/O error instead of ending the process.
func Guard(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		r := recover()
		if _, isFault := r.(interface{ Addr() uintptr }); isFault {
			err = errFault
		} else if r != nil {
			panic(r)
		}
	}()
	return read()
}
