package vfs_test

import (
	"testing"

	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

func TestAWatchTellsOneLongCallFromManyThatOverlap(t *testing.T) {
	var w vfs.Watch
	call := w.Begin()
	for range 10 {
		if !w.Advance() {
			t.Fatal("a busy disk passes for a stalled one")
		}
		next := w.Begin()
		call.End()
		call = next
	}
	w.Advance()
	w.Begin().End()
	if w.Advance() {
		t.Error("a call that has not returned went unnoticed")
	}
	call.End()
	if !w.Advance() {
		t.Error("its return went unnoticed")
	}
}

func TestEvictionDoesNotWaitForAFileOnAStalledDisk(t *testing.T) {
	disk := memfs.New()
	cache := vfs.NewCache(disk, 1, 1)
	ok(t, vfs.WriteFile(cache, "/stalled", []byte("x")))
	h := cache.Handle("/stalled")
	defer h.Close()
	_, err := h.Pin()
	ok(t, err)
	m, err := h.Map(0, 1, 0)
	ok(t, err)
	m.Release()
	h.Unpin()
	disk.SetHook(func(memfs.Op, string) error {
		cache.Sweep() // While the rename has the handle locked.
		return nil
	})
	ok(t, h.Rename("/renamed"))
}
