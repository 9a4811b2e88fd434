package harness

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// Tmpfs is a file system in a mount namespace of its own, which goes away with
// the test however that ends.
type Tmpfs struct {
	Dir     string   // the mount point inside the namespace
	Outside string   // the same directory for the test's process
	Enter   []string // runs a command inside; see [Broker.Wrapper]
}

// MountTmpfs mounts one with options such as size=1m.
func MountTmpfs(tb testing.TB, options string) Tmpfs {
	tb.Helper()
	dir := tb.TempDir()
	pid, enter := holdNamespace(tb, "--mount", "mount", "-t", "tmpfs", "-o", options, "tmpfs", dir)
	return Tmpfs{Dir: dir, Outside: filepath.Join("/proc", pid, "root", dir), Enter: enter}
}

// Fill takes what room is left, as another program on the disk might, and returns the file that has it.
func (fs Tmpfs) Fill(tb testing.TB) string {
	tb.Helper()
	file, err := os.CreateTemp(fs.Outside, "ballast")
	Check(tb, err)
	var kind unix.Statfs_t
	if err := unix.Fstatfs(int(file.Fd()), &kind); err != nil || kind.Type != unix.TMPFS_MAGIC {
		tb.Fatalf("%s is not on the test's own file system (%v)", file.Name(), err)
	}
	for zeros := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(zeros)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		tb.Fatalf("filling the disk: %v", err)
	}
	Check(tb, file.Close())
	return file.Name()
}
