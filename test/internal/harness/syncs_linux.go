package harness

import (
	"slices"
	"strconv"
)

// syncCalls wait for the disk. Millrace calls pwritev2 only for a write that syncs itself.
const syncCalls = "fsync,fdatasync,syncfs,pwritev2"

// HoldSyncs has each sync that the broker begins from now on wait for release, as on a disk that stalls.
// If the broker is killed first, they never happen. Without root, its Wrapper must be that of a [Mount].
func (b *Broker) HoldSyncs() (release func()) {
	b.tb.Helper()
	tracer := StartProcess(b.tb, slices.Concat(b.Wrapper, []string{
		Require(b.tb, "strace", "strace"), "-f", "-p", strconv.Itoa(b.PID()),
		"-e", "trace=" + syncCalls, "-e", "signal=none", "-e", "inject=" + syncCalls + ":delay_enter=1000s",
	})...)
	tracer.AwaitLog("attached")
	return tracer.Kill
}
