package harness

import (
	"os"
	"slices"
	"strconv"
	"testing"
)

// PrivateNetwork makes a network with nothing but a loopback of its own, for programs that use fixed ports.
// It returns the words that run a command inside; see [Broker.Wrapper].
func PrivateNetwork(tb testing.TB) (enter []string) {
	tb.Helper()
	_, enter = holdNamespace(tb, "--net", Require(tb, "ip", "iproute2"), "link", "set", "lo", "up")
	return enter
}

// holdNamespace runs setUp in a new namespace, of the kind that a flag of unshare names, and keeps that until the test ends.
func holdNamespace(tb testing.TB, kind string, setUp ...string) (pid string, enter []string) {
	tb.Helper()
	unshare := []string{Require(tb, "unshare", "util-linux"), kind}
	enter = []string{Require(tb, "nsenter", "util-linux"), kind}
	if os.Geteuid() != 0 {
		unshare = append(unshare, "--map-root-user")
		enter = append(enter, "--user", "--preserve-credentials")
	}
	const script = `"$@" && echo "namespace is ready" && exec sleep infinity`
	holder := StartProcess(tb, slices.Concat(unshare, []string{"sh", "-c", script, "sh"}, setUp)...)
	holder.AwaitLog("namespace is ready")
	pid = strconv.Itoa(holder.PID())
	return pid, slices.Clip(append(enter, "--target", pid))
}

// PrivateTmp returns the words that run a command with an empty /tmp of its own, as systemd's PrivateTmp does.
func PrivateTmp(tb testing.TB) (enter []string) {
	tb.Helper()
	_, enter = holdNamespace(tb, "--mount", "mount", "-t", "tmpfs", "tmpfs", "/tmp")
	return enter
}
