package servertest

import (
	"io"
	"slices"
	"syscall"
	"testing"
	"time"
)

// iteration is a test of its own within a benchmark.
type iteration struct {
	testing.TB
	cleanups []func()
}

func (i *iteration) Cleanup(f func()) { i.cleanups = append(i.cleanups, f) }
func (*iteration) Output() io.Writer  { return io.Discard }

func (i *iteration) end() {
	for _, cleanup := range slices.Backward(i.cleanups) {
		cleanup()
	}
}

// measure also reports the process's CPU time, in the kernel too, with clients and clean-up.
func measure(b *testing.B, test func(testing.TB)) {
	b.Helper()
	cpu := func() time.Duration {
		var usage syscall.Rusage
		must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	b.ReportAllocs()
	before := cpu()
	for b.Loop() {
		i := &iteration{TB: b}
		test(i)
		i.end()
	}
	b.ReportMetric((cpu()-before).Seconds()*1000/float64(b.N), "cpu-ms/op")
}

// BenchmarkWholeTest starts a broker, creates a topic, produces, joins a group, consumes and commits.
func BenchmarkWholeTest(b *testing.B) {
	measure(b, func(tb testing.TB) { tb.Helper(); produceAndCommit(Start(tb, Topic("orders", 1))) })
}

func BenchmarkThreeBrokers(b *testing.B) {
	measure(b, func(tb testing.TB) { tb.Helper(); Start(tb, Brokers(3)) })
}
