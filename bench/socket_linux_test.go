package bench

import (
	"slices"
	"testing"
	"time"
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
	bytes, batches int
	elapsed        time.Duration
}

// load runs a fresh server, and measures one kind of request on it.
type load func(tb testing.TB, kind string, s shape, maxBytes int) round

func batchesPerPartition(s shape, maxBytes int) int {
	return min(maxBytes/len(s.batch())/s.partitions, roundRequests) / connections
}

func (p *process) measure(s shape, batches int, work func(*client) error) round {
	before, began := p.usage(), time.Now()
	must(p.tb, eachClient(p.address, s, work))
	elapsed, after := time.Since(began), p.usage()
	return round{
		usage: usage{after.cpu - before.cpu, after.allocations - before.allocations}, elapsed: elapsed,
		bytes: connections * batches * s.partitions * len(s.batch()), batches: connections * batches * s.partitions,
	}
}

func produceLoad(tb testing.TB, kind string, s shape, maxBytes int) round {
	tb.Helper()
	p, batches := startProcess(tb, kind, s), batchesPerPartition(s, maxBytes)
	defer p.stop()
	warmMemory(tb, p.dir, connections*batches*s.partitions*s.batchBytes)
	return p.measure(s, batches, func(c *client) error { return c.produce(batches) })
}

func fetchLoad(tb testing.TB, kind string, s shape, maxBytes int) round {
	tb.Helper()
	p, batches := startProcess(tb, kind, s), batchesPerPartition(s, maxBytes)/fetchPasses
	defer p.stop()
	must(tb, eachClient(p.address, s, func(c *client) error { return c.produce(batches) }))
	const passes = fetchPasses * fetchPasses
	return p.measure(s, passes*batches, func(c *client) (err error) {
		for pass := 0; pass < passes && err == nil; pass++ {
			err = c.fetch(batches)
		}
		return err
	})
}

func BenchmarkSocketProduce(b *testing.B) { compare(b, produceLoad) }
func BenchmarkSocketFetch(b *testing.B)   { compare(b, fetchLoad) }

// compare runs Millrace and the ceiling in turn, one round of each for an
// iteration, and reports the medians. CPU and allocations are the server's.
func compare(b *testing.B, run load) {
	b.Helper()
	for _, s := range shapes {
		b.Run(s.String(), func(b *testing.B) {
			var ours, bare []round
			for b.Loop() {
				ours, bare = append(ours, run(b, millrace, s, roundBytes)), append(bare, run(b, ceiling, s, roundBytes))
			}
			cpu := func(r round) float64 { return r.cpu.Seconds() / (float64(r.bytes) / gib) }
			rate := func(r round) float64 { return float64(r.bytes) / 1e6 / r.elapsed.Seconds() }
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(ours, rate), "MB/s")
			b.ReportMetric(median(bare, rate), "ceiling-MB/s")
			b.ReportMetric(median(ours, cpu), "cpu-s/GiB")
			b.ReportMetric(median(bare, cpu), "ceiling-cpu-s/GiB")
			b.ReportMetric(median(ours, cpu)/median(bare, cpu), "cpu/ceiling")
			b.ReportMetric(median(ours, func(r round) float64 { return float64(r.allocations) / float64(r.batches) }), "allocs/batch")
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

// The clients check every reply, so this keeps both servers honest. It also
// holds that the broker's garbage does not grow with the batches that it moves.
func TestBothServersCarryEachLoad(t *testing.T) {
	const startUpAllocations = 1000
	for _, run := range []load{produceLoad, fetchLoad} {
		for _, s := range []shape{{1 * kib, 1}, {256 * kib, 1}, {1 * kib, 10}} {
			run(t, ceiling, s, 8*mib)
			if r := run(t, millrace, s, 8*mib); r.allocations > int64(startUpAllocations+r.batches/2) {
				t.Errorf("%v: %d allocations for %d batches", s, r.allocations, r.batches)
			}
		}
	}
}
