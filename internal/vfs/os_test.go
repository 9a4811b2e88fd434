package vfs

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestNewFilesAreClosedToOtherUsers(t *testing.T) {
	defer unix.Umask(unix.Umask(0))
	for _, fsys := range []FS{OS{}, OwnerKeeping{}} {
		root := t.TempDir()
		path := func(name string) string { return filepath.Join(root, name) }
		lock, err := fsys.Lock(path("lock"))
		for _, err := range []error{
			err,
			os.Chmod(root, 0o777),
			os.WriteFile(path("old"), nil, 0o644),
			fsys.Mkdir(path("dir")),
			WriteFile(fsys, path("old"), nil),
			WriteFile(fsys, path("written"), nil),
			ReplaceFile(fsys, path("replaced"), nil),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
		if err := lock.Close(); err != nil {
			t.Fatal(err)
		}
		for name, want := range map[string]os.FileMode{"old": 0o4, "lock": 0, "dir": 0, "written": 0, "replaced": 0} {
			info, err := os.Stat(path(name))
			if err != nil {
				t.Fatal(err)
			}
			if got := info.Mode() & 0o7; got != want {
				t.Errorf("%T: %s has mode %v", fsys, name, info.Mode())
			}
		}
	}
}
