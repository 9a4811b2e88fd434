package harness

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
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
	unshare := []string{Require(tb, "unshare", "util-linux"), "--mount"}
	enter := []string{Require(tb, "nsenter", "util-linux"), "--mount"}
	if os.Geteuid() != 0 {
		unshare = append(unshare, "--map-root-user")
		enter = append(enter, "--user", "--preserve-credentials")
	}
	dir := tb.TempDir()
	const script = `mount -t tmpfs -o "$1" tmpfs "$2" && echo "file system is ready" && exec sleep infinity`
	holder := StartProcess(tb, append(unshare, "sh", "-c", script, "sh", options, dir)...)
	holder.AwaitLog("file system is ready")
	pid := strconv.Itoa(holder.PID())
	return Tmpfs{Dir: dir, Outside: filepath.Join("/proc", pid, "root", dir), Enter: append(enter, "--target", pid)}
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
