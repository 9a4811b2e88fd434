package bench

import (
	"slices"
	"testing"

	"github.com/millrace-broker/millrace/bench/load"
)

const (
	// roundBytes is what one round moves, or less if that would take more than roundRequests.
	roundBytes    = gib
	roundRequests = 100_000
	// fetchPasses makes a round of fetching last about as long as one of producing.
	fetchPasses = 4
)

// round is what one server spent on one load.
type round struct {
	usage
	load.Result
}

// trial runs a fresh server, and measures one kind of request on it.
type trial func(tb testing.TB, kind string, s shape, maxBytes int) round

func (s shape) roundBytes(maxBytes int) int {
	return min(maxBytes, roundRequests*s.batchBytes*s.partitions)
}

func (p *process) measure(options load.Options, bytes int) round {
	options.Brokers, options.Bytes = []string{p.address}, int64(bytes)
	run, err := load.Prepare(p.tb.Context(), options)
	must(p.tb, err)
	defer run.Close()
	if options.Mode == load.Produce {
		warmMemory(p.tb, p.dir, bytes)
	}
	before := p.usage()
	result, err := run.Measure(p.tb.Context(), nil)
	must(p.tb, err)
	after := p.usage()
	return round{usage{after.cpu - before.cpu, after.allocations - before.allocations}, result}
}

func produceLoad(tb testing.TB, kind string, s shape, maxBytes int) round {
	tb.Helper()
	p := startProcess(tb, kind, s)
	defer p.stop()
	return p.measure(s.options(), s.roundBytes(maxBytes))
}

// fetchLoad takes 1 MiB at a time of large batches from one partition, and otherwise one batch from each.
func fetchLoad(tb testing.TB, kind string, s shape, maxBytes int) round {
	tb.Helper()
	p, options := startProcess(tb, kind, s), s.options()
	defer p.stop()
	p.measure(options, s.roundBytes(maxBytes)/fetchPasses)
	if options.Mode = load.Fetch; s.partitions > 1 || s.batchBytes <= 16*kib {
		options.FetchBytes = s.batchBytes
	}
	return p.measure(options, s.roundBytes(maxBytes)*fetchPasses)
}

func BenchmarkSocketProduce(b *testing.B) {
	b.Run("durability=disk", func(b *testing.B) { compare(b, produceLoad, millrace, bare) })
	b.Run("durability=replication", func(b *testing.B) { compare(b, produceLoad, unsyncedMillrace, unsyncedBare) })
}

// BenchmarkSocketFetch reads from the page cache, where servers that do not sync leave all that was written.
func BenchmarkSocketFetch(b *testing.B) { compare(b, fetchLoad, unsyncedMillrace, unsyncedBare) }

// compare runs Millrace and the ceiling in turn, one round of each for an
// iteration, and reports the medians. CPU and allocations are the server's.
func compare(b *testing.B, run trial, broker, ceiling string) {
	b.Helper()
	for _, s := range shapes {
		b.Run(s.String(), func(b *testing.B) {
			var ours, least []round
			for b.Loop() {
				ours, least = append(ours, run(b, broker, s, roundBytes)), append(least, run(b, ceiling, s, roundBytes))
			}
			cpu := func(r round) float64 { return r.cpu.Seconds() / (float64(r.Bytes) / gib) }
			rate := func(r round) float64 { return float64(r.Bytes) / 1e6 / r.Elapsed.Seconds() }
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(ours, rate), "MB/s")
			b.ReportMetric(median(least, rate), "ceiling-MB/s")
			b.ReportMetric(median(ours, cpu), "cpu-s/GiB")
			b.ReportMetric(median(least, cpu), "ceiling-cpu-s/GiB")
			b.ReportMetric(median(ours, cpu)/median(least, cpu), "cpu/ceiling")
			b.ReportMetric(median(ours, func(r round) float64 { return float64(r.allocations) / float64(r.Batches) }), "allocs/batch")
		})
	}
}

func median(rounds []round, of func(round) float64) float64 {
	values := make([]float64, len(rounds))
	for i, r := range rounds {
		values[i] = of(r)
	}
	slices.Sort(values)
	return values[len(values)/2]
}

// eachLoad runs each kind of request in a few shapes, on a little data.
func eachLoad(t *testing.T, kind string, bytes int, check func(shape, round)) {
	t.Helper()
	for _, run := range []trial{produceLoad, fetchLoad} {
		for _, s := range []shape{{1 * kib, 1}, {256 * kib, 1}, {1 * kib, 10}} {
			check(s, run(t, kind, s, bytes))
		}
	}
}

// The load generator checks every reply, so this keeps both servers honest.
func TestBothServersCarryEachLoad(t *testing.T) {
	for _, kind := range []string{millrace, bare, unsyncedMillrace, unsyncedBare} {
		eachLoad(t, kind, mib, func(s shape, r round) {
			if r.Bytes < mib/2 {
				t.Errorf("%s, %v: moved only %d bytes", kind, s, r.Bytes)
			}
		})
	}
}
