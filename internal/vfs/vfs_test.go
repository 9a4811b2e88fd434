package vfs_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fails(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

// both holds the simulated file system to the behaviour of the real one.
func both(t *testing.T, test func(t *testing.T, fsys vfs.FS, dir string)) {
	t.Helper()
	t.Run("os", func(t *testing.T) { test(t, vfs.OS{}, t.TempDir()) })
	t.Run("mem", func(t *testing.T) { test(t, memfs.New(), "/") })
}

func TestFilesAndDirectories(t *testing.T) {
	both(t, func(t *testing.T, fsys vfs.FS, dir string) {
		t.Helper()
		sub := filepath.Join(dir, "sub")
		path := filepath.Join(sub, "f")
		fails(t, vfs.WriteFile(fsys, path, nil), fs.ErrNotExist)
		ok(t, fsys.Mkdir(sub))
		fails(t, fsys.Mkdir(sub), fs.ErrExist)
		ok(t, vfs.ReplaceFile(fsys, path, []byte("ab")))

		pieces := make([][]byte, 300) // More than one call's worth.
		for i := range pieces {
			pieces[i] = bytes.Repeat([]byte{byte(i)}, i%5)
		}
		ok(t, vfs.With(fsys, path, os.O_RDWR, func(f vfs.File) error {
			f.Reserve(0, 1<<20)
			defer f.WriteBack(0, 1<<20)
			return f.WriteVAt(pieces, 2)
		}))
		data, err := vfs.ReadFile(fsys, path)
		if ok(t, err); string(data) != "ab"+string(bytes.Join(pieces, nil)) {
			t.Errorf("read %q", data)
		}
		entries, err := fsys.ReadDir(sub)
		if ok(t, err); fmt.Sprint(entries) != "[{f false}]" {
			t.Errorf("listed %v", entries)
		}
		space, err := fsys.Space(sub)
		if ok(t, err); space.UsableBytes <= 0 || space.UsableBytes > space.TotalBytes {
			t.Errorf("space is %+v", space)
		}
		ok(t, errors.Join(fsys.RemoveAll(sub), fsys.RemoveAll(sub), vfs.RemoveIfPresent(fsys, sub)))
	})
}

func TestALockExcludesThisProcessToo(t *testing.T) {
	both(t, func(t *testing.T, fsys vfs.FS, dir string) {
		t.Helper()
		for range 2 {
			held, err := fsys.Lock(filepath.Join(dir, ".lock"))
			ok(t, err)
			_, err = fsys.Lock(filepath.Join(dir, ".lock"))
			fails(t, err, vfs.ErrLocked)
			ok(t, held.Close())
		}
	})
}

func TestAMappingSeesWritesAndSurvivesTruncation(t *testing.T) {
	both(t, func(t *testing.T, fsys vfs.FS, dir string) {
		t.Helper()
		path, want := filepath.Join(dir, "f"), bytes.Repeat([]byte("x"), 100_000)
		ok(t, vfs.WriteFile(fsys, path, []byte("y")))
		h := vfs.NewCache(fsys, 1, 1).Handle(path)
		defer h.Close()
		m, err := h.Map(0, 1<<20, 1)
		ok(t, err)
		defer m.Release()
		ok(t, h.Borrow(func(f vfs.File) error { return f.WriteVAt([][]byte{want}, 0) }))
		view := m.View()
		got, err := view.Slice(0, int64(len(want)))
		ok(t, err)
		if ok(t, h.Truncate(0)); !bytes.Equal(got, want) || h.Mapped(0, 1) != nil {
			t.Error("the old mapping changed, or is still on offer")
		}
	})
}

func TestGuardTurnsAFaultIntoAnError(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	ok(t, vfs.WriteFile(vfs.OS{}, path, []byte("x")))
	h := vfs.NewCache(vfs.OS{}, 1, 1).Handle(path)
	defer h.Close()
	m, err := h.Map(0, 1<<20, 0)
	ok(t, err)
	defer m.Release()
	view := m.View()
	data, err := view.Slice(0, 1)
	ok(t, err)
	ok(t, os.Truncate(path, 0))
	fails(t, vfs.Guard(func() error { return fmt.Errorf("read %d", data[0]) }), syscall.EIO)
}

func TestTheCacheEvictsOnlyWhatIsIdle(t *testing.T) {
	cache := vfs.NewCache(memfs.New(), 3, 2)
	var pinned vfs.File
	for i := range 20 {
		path := fmt.Sprint("/", i)
		ok(t, vfs.WriteFile(cache, path, []byte("x")))
		h := cache.Handle(path)
		f, err := h.Pin()
		ok(t, err)
		m, err := h.Map(0, 1, 0)
		ok(t, err)
		if m.Release(); i == 0 {
			pinned = f
			h.Close()
		} else {
			h.Unpin()
		}
	}
	if files, mappings := cache.Usage(); files != 3 || mappings != 2 {
		t.Errorf("%d files and %d mappings are cached, want 3 and 2", files, mappings)
	}
	cache.Sweep()
	cache.Sweep()
	if files, mappings := cache.Usage(); files != 1 || mappings != 0 {
		t.Errorf("%d files and %d mappings outlast two sweeps, want 1 and 0", files, mappings)
	}
	_, err := pinned.ReadAt(make([]byte, 1), 0)
	ok(t, err)
}

func TestAPowerCutKeepsWhatWasSyncedAndAnyPartOfTheRest(t *testing.T) {
	m := memfs.New()
	ok(t, vfs.ReplaceFile(m, "/safe", []byte("kept")))
	ok(t, vfs.WriteFile(m, "/loose", bytes.Repeat([]byte("x"), 1000)))
	seen := map[string]bool{}
	for seed := range uint64(200) {
		cut := m.Kill().PowerCut(rand.New(rand.NewPCG(seed, 0)))
		if data, err := vfs.ReadFile(cut, "/safe"); string(data) != "kept" {
			t.Fatalf("synced data is %q, %v", data, err)
		}
		switch data, err := vfs.ReadFile(cut, "/loose"); {
		case err != nil:
			seen["missing"] = true
		case bytes.Contains(data, []byte("\x00x")):
			seen["holed"] = true
		default:
			seen[fmt.Sprint("whole: ", len(data) == 1000)] = true
		}
	}
	if len(seen) != 4 {
		t.Errorf("saw only %v", seen)
	}
}

func TestAFailedSyncIsNeverTakenForAFullDisk(t *testing.T) {
	m := memfs.New()
	m.SetCapacity(3)
	if err := vfs.ReplaceFile(m, "/f", []byte("too long")); !vfs.IsFull(err) {
		t.Errorf("got %v, want a full disk", err)
	}
	m.SetHook(func(op memfs.Op, _ string) error {
		if op == memfs.OpSync {
			return syscall.ENOSPC
		}
		return nil
	})
	if err := vfs.ReplaceFile(m, "/f", []byte("ok")); vfs.IsFull(err) || !errors.Is(err, vfs.ErrSync) {
		t.Errorf("got %v, want a failed sync", err)
	}
}
