//go:build integration

// Package abuse holds that a broker with 512 MB stays up under clients that
// misbehave, goes on serving an ordinary one, and gives back what it took.
//
// Each test runs its own broker with the GOMEMLIMIT that it would choose in a
// container of that size and two cores, and fails if its resident memory ever passes 512 MB.
// The kernel keeps that peak (VmHWM), so no privilege or control group is needed.
package abuse

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"syscall"
	"testing"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

const memoryBytes = 512_000_000

// rig is a broker, its ordinary client, and the connections that abuse it.
type rig struct {
	*harness.Broker
	t        *testing.T
	ordinary *ordinaryClient
	before   footprint
	abusers  abusers
}

// start returns once the ordinary client is at work. Wrapper precedes the broker's command line.
func start(t *testing.T, settings harness.Settings, wrapper ...string) *rig {
	t.Helper()
	t.Parallel() // much of each test is waiting for time-outs
	own := harness.Settings{
		"group.initial.rebalance.delay.ms": "0", "offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "3",
		// Longer than any test waits, so that a client which gets through only after a time-out fails.
		"millrace.request.read.timeout.ms": "600000",
		// So that the files which are merely cached cannot hide a leak.
		"millrace.log.max.open.files": "8",
		// Kafka's sizes, which bound the memory that stalled sockets take from the kernel.
		"socket.send.buffer.bytes": "102400", "socket.receive.buffer.bytes": "102400",
	}
	maps.Copy(own, settings)
	r := &rig{Broker: harness.NewBroker(t, harness.Millrace, own), t: t}
	r.Wrapper = slices.Concat(wrapper, []string{"env", "GOMAXPROCS=2", fmt.Sprint("GOMEMLIMIT=", memoryBytes/4*3)})
	r.Start()
	t.Cleanup(r.abusers.leave)
	r.ordinary = startOrdinaryClient(t, r.Broker)
	r.wantOrdinaryService()
	r.before = r.footprint()
	return r
}

// wantOrdinaryService waits for the ordinary client to get some more work done.
func (r *rig) wantOrdinaryService() {
	r.t.Helper()
	harness.Check(r.t, r.ordinary.awaitRounds(3))
}

// wantHeapBelow shows that a limit holds, where it would take too long to fill all the memory without it.
func (r *rig) wantHeapBelow(bytes int) {
	r.t.Helper()
	if heap := r.footprint().heapBytes; heap > bytes {
		r.t.Errorf("the broker holds %d MB", heap/1e6)
	}
}

// finish checks the broker under the abuse, ends that, and checks that it has left no trace.
func (r *rig) finish() {
	r.t.Helper()
	r.wantOrdinaryService()
	r.abusers.leave()
	var after footprint
	harness.Eventually(r.t, "the broker to give back what it took", func() error {
		if after = r.footprint(); after.exceeds(r.before) {
			return fmt.Errorf("it holds %+v, and held %+v before", after, r.before)
		}
		return nil
	})
	r.t.Logf("before %+v, after %+v", r.before, after)
	r.stop()
}

// stop is finish for a test that leaves what it has stored.
func (r *rig) stop() {
	r.t.Helper()
	r.wantOrdinaryService()
	r.wantPeakWithinMemory()
	r.abusers.leave()
	r.ordinary.stop()
	r.Stop()
}

func (r *rig) wantPeakWithinMemory() {
	r.t.Helper()
	peak := r.Usage().PeakResident
	r.t.Logf("peak of %d MB, after %v of CPU time", peak/1e6, r.CPU())
	if peak > memoryBytes {
		r.t.Fatalf("resident memory reached %d MB", peak/1e6)
	}
}

type footprint struct{ heapBytes, residentBytes, goroutines, descriptors int }

// exceeds allows for the ordinary client's connections, for files opened on the way, and for
// what Go keeps for good of each goroutine and socket that it has had at one time.
func (f footprint) exceeds(before footprint) bool {
	return f.heapBytes > before.heapBytes+12e6 || f.residentBytes > before.residentBytes+48e6 ||
		f.goroutines > before.goroutines+10 || f.descriptors > before.descriptors+15
}

var memoryReport = regexp.MustCompile(`"memory in use" heap_bytes=(\d+) goroutines=(\d+)\n`)

func (r *rig) footprint() (f footprint) {
	r.t.Helper()
	logged := len(r.Log())
	r.Signal(syscall.SIGUSR1)
	harness.Eventually(r.t, "a report of the memory in use", func() error {
		report := memoryReport.FindStringSubmatch(r.Log()[logged:])
		if report == nil {
			return os.ErrNotExist
		}
		_, err := fmt.Sscan(report[1]+" "+report[2], &f.heapBytes, &f.goroutines)
		return err
	})
	usage := r.Usage()
	f.residentBytes, f.descriptors = usage.Resident, usage.Descriptors
	return f
}
