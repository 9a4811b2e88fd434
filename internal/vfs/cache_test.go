package vfs_test

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

// pinFiles makes n files and pins them.
func pinFiles(t *testing.T, cache *vfs.Cache, n int) (handles []*vfs.Handle) {
	t.Helper()
	for i := range n {
		path := fmt.Sprint("/", i)
		ok(t, vfs.WriteFile(cache, path, nil))
		h := cache.Handle(path)
		_, err := h.Pin()
		ok(t, err)
		handles = append(handles, h)
	}
	return handles
}

func TestTheCacheIsWithinItsBoundOnceItsFilesAreUnpinned(t *testing.T) {
	cache := vfs.NewCache(memfs.New(), 3, 1)
	for _, h := range pinFiles(t, cache, 20) {
		h.Unpin()
	}
	if files, _ := cache.Usage(); files != 3 {
		t.Errorf("%d files are cached, want 3", files)
	}
}

func TestIdleFilesMakeWayWhenDescriptorsRunOut(t *testing.T) {
	for name, call := range map[string]func(*vfs.Cache) error{
		"pin":        func(c *vfs.Cache) error { return c.Handle("/0").Sync() },
		"write":      func(c *vfs.Cache) error { return vfs.WriteFile(c, "/new", nil) },
		"sync":       func(c *vfs.Cache) error { return c.SyncDir("/") },
		"remove all": func(c *vfs.Cache) error { return c.RemoveAll("/0") },
		"list": func(c *vfs.Cache) error {
			_, err := c.ReadDir("/")
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			const descriptors = 5
			disk := memfs.New()
			cache := vfs.NewCache(disk, 100, 1)
			handles := pinFiles(t, cache, descriptors)
			exhausted := true
			disk.SetHook(func(memfs.Op, string) error {
				files, _ := cache.Usage()
				if exhausted = exhausted && files == descriptors; exhausted {
					return syscall.EMFILE
				}
				return nil
			})
			if err := call(cache); !vfs.IsExhausted(err) {
				t.Fatalf("with every file in use: got %v, want too many open files", err)
			}
			handles[1].Unpin()
			ok(t, call(cache))
		})
	}
}
