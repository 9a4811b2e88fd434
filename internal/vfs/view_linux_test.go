package vfs_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"unsafe"

	"github.com/millrace-broker/millrace/internal/vfs"
)

// isPresent reports whether a byte can be touched without a page fault.
func isPresent(t *testing.T, at *byte) bool {
	t.Helper()
	pagemap, err := os.Open("/proc/self/pagemap")
	ok(t, err)
	defer func() { ok(t, pagemap.Close()) }()
	var entry [8]byte
	_, err = pagemap.ReadAt(entry[:], int64(uintptr(unsafe.Pointer(at)))/int64(os.Getpagesize())*8)
	ok(t, err)
	return binary.NativeEndian.Uint64(entry[:])>>63 == 1
}

func TestASliceOfAColdMappingTakesNoPageFault(t *testing.T) {
	const size = 4 << 20
	path := filepath.Join(t.TempDir(), "f")
	ok(t, vfs.WriteFile(vfs.OS{}, path, make([]byte, size)))
	h := vfs.NewCache(vfs.OS{}, 1, 1).Handle(path)
	defer h.Close()
	ok(t, h.Sync())
	ok(t, h.Borrow(func(f vfs.File) error { f.Evict(0, size); return nil }))
	m, err := h.Map(0, 2*size, 0)
	ok(t, err)
	defer m.Release()
	view := m.View()
	for _, start := range []int64{0, 1<<20 - 1, size - 5000} {
		data, err := view.Slice(start, start+5000)
		ok(t, err)
		if !isPresent(t, &data[0]) || !isPresent(t, &data[len(data)-1]) {
			t.Errorf("the bytes from %d are not in memory", start)
		}
	}
	fails(t, vfs.Guard(func() error {
		data, err := view.Slice(2*size-1, 2*size)
		if err == nil {
			t.Error("read beyond the file:", data[0])
		}
		return err
	}), syscall.EIO)
}
