package harness

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

// Mount is a file system in a mount namespace of its own, which goes away with
// the test however that ends.
type Mount struct {
	Dir     string   // the mount point inside the namespace
	Outside string   // the same directory for the test's process
	Enter   []string // runs a command inside; see [Broker.Wrapper]
}

// newMount returns an empty directory in a new namespace.
func newMount(tb testing.TB) Mount {
	tb.Helper()
	dir := tb.TempDir()
	pid, enter := holdNamespace(tb, "--mount", "true")
	return Mount{Dir: dir, Outside: filepath.Join("/proc", pid, "root", dir), Enter: enter}
}

// run runs a command in the namespace.
func (m Mount) run(tb testing.TB, command ...string) {
	tb.Helper()
	NewCommand(tb, slices.Concat(m.Enter, command)...).Must()
}

// MountTmpfs mounts a tmpfs with options such as size=1m.
func MountTmpfs(tb testing.TB, options string) Mount {
	tb.Helper()
	m := newMount(tb)
	m.run(tb, "mount", "-t", "tmpfs", "-o", options, "tmpfs", m.Dir)
	return m
}

// Fill takes what room is left, as another program on the disk might, and returns the file that has it.
func (m Mount) Fill(tb testing.TB) string {
	tb.Helper()
	var inside, beneath unix.Stat_t
	Check(tb, errors.Join(unix.Stat(m.Outside, &inside), unix.Stat(m.Dir, &beneath)))
	if inside.Dev == beneath.Dev {
		tb.Fatalf("%s is not on the test's own file system", m.Outside)
	}
	file, err := os.CreateTemp(m.Outside, "ballast")
	Check(tb, err)
	for size, step := int64(0), int64(1<<20); step >= 4<<10; {
		switch err := unix.Fallocate(int(file.Fd()), 0, size, step); {
		case err == nil:
			size += step
		case errors.Is(err, unix.ENOSPC):
			step /= 2
		case !errors.Is(err, unix.EINTR):
			tb.Fatalf("filling the disk: %v", err)
		}
	}
	Check(tb, file.Close())
	return file.Name()
}
