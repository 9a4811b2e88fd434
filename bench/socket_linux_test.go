package bench

import (
	"slices"
	"testing"

	"github.com/millrace-broker/millrace/bench/load"
)

const (
	// roundBytes is the most that one server is sent, which keeps a long run in the page cache.
	roundBytes = gib
	// loadedBytes is the most that a server holds for fetches, which go round and round.
	loadedBytes = 256 * mib
)

// round is what one server spent on one load.
type round struct {
	usage
	load.Result
}

func (r *round) add(more round) {
	r.cpu += more.cpu
	r.allocations += more.allocations
	r.Bytes += more.Bytes
	r.Batches += more.Batches
	r.Elapsed += more.Elapsed
}

// trial runs fresh servers, and measures one kind of request for that many batches. It has timed run what counts.
type trial func(tb testing.TB, kind string, s shape, batches int, timed func(run func())) round

func untimed(run func()) { run() }

func (t *target) measure(options load.Options, bytes int, timed func(run func())) round {
	options.Brokers, options.Bytes, options.Duration = []string{t.address}, int64(bytes), 0
	run, err := load.Prepare(t.tb.Context(), options)
	must(t.tb, err)
	defer run.Close()
	if options.Mode == load.Produce {
		warmMemory(t.tb, t.dir, bytes)
	}
	var result load.Result
	before := t.usage()
	timed(func() { result, err = run.Measure(t.tb.Context(), nil) })
	must(t.tb, err)
	after := t.usage()
	return round{usage{after.cpu - before.cpu, after.allocations - before.allocations}, result}
}

func produceLoad(tb testing.TB, kind string, s shape, batches int, timed func(run func())) (total round) {
	tb.Helper()
	_, plainBytes := s.batch()
	for left := batches * plainBytes; left > 0; left -= roundBytes {
		bytes := min(left, roundBytes)
		t := startTarget(tb, kind, s, bytes)
		t.measure(s.options(), 1, untimed) // the first write to a partition makes files
		total.add(t.measure(s.options(), bytes, timed))
		t.stop()
	}
	return total
}

// fetchLoad takes 1 MiB at a time of large batches from one partition, and otherwise one batch from each.
func fetchLoad(tb testing.TB, kind string, s shape, batches int, timed func(run func())) round {
	tb.Helper()
	records, plainBytes := s.batch()
	loaded := min(batches*plainBytes, loadedBytes)
	t, options := startTarget(tb, kind, s, loaded), s.options()
	defer t.stop()
	t.measure(options, loaded, untimed)
	options.Mode, options.FetchBytes = load.Fetch, max(options.FetchBytes, len(records))
	if s.partitions > options.Connections || s.batchBytes <= 16*kib {
		options.FetchBytes = len(records)
	}
	return t.measure(options, batches*len(records), timed)
}

func BenchmarkSocketProduce(b *testing.B) {
	compare(b, slices.Concat(shapesOver(2, disk), shapesOver(2, replication)), produceLoad)
}

// BenchmarkSocketFetch reads from the page cache, where servers that do not sync leave all that was written.
func BenchmarkSocketFetch(b *testing.B) { compare(b, shapesOver(2, replication), fetchLoad) }

// compare puts the same load on Millrace and on the ceiling. An iteration is a batch, and CPU and allocations
// are the server's. Under a profile Millrace shares this process with its clients, so only its rate is known.
func compare(b *testing.B, shapes []shape, run trial) {
	b.Helper()
	cpu := func(r round) float64 { return r.cpu.Seconds() / (float64(r.Bytes) / gib) }
	rate := func(r round) float64 { return float64(r.Bytes) / 1e6 / r.Elapsed.Seconds() }
	runShapes(b, shapes, func(b *testing.B, s shape) {
		b.Helper()
		b.StopTimer()
		ours := run(b, millrace, s, b.N, func(run func()) {
			b.StartTimer()
			run()
			b.StopTimer()
		})
		b.ReportMetric(float64(ours.Elapsed)/float64(ours.Batches), "ns/op") // a short run fills whole requests
		b.ReportMetric(rate(ours), "MB/s")
		if profiling() {
			return
		}
		b.ReportMetric(cpu(ours), "cpu-s/GiB")
		b.ReportMetric(float64(ours.allocations)/float64(ours.Batches), "allocs/batch")
		if b.N == 1 || !ceilingCarries(s) { // one batch is not worth the filling of its journal
			return
		}
		least := run(b, bare, s, b.N, untimed)
		b.ReportMetric(rate(least), "ceiling-MB/s")
		b.ReportMetric(cpu(least), "ceiling-cpu-s/GiB")
		b.ReportMetric(cpu(ours)/cpu(least), "cpu/ceiling")
	})
}

// ceilingCarries reports whether a shape suits the ceiling, which has no lock on a partition, and buffers of fixed sizes.
func ceilingCarries(s shape) bool {
	const partitionBytes, maxRequestBytes, maxJournaledBytes = 64, 3 * mib, 16 * mib
	records, _ := s.batch()
	connections := s.options().Connections
	request := (s.partitions + connections - 1) / connections * (len(records) + partitionBytes)
	return connections <= s.partitions && request <= maxRequestBytes && connections*max(request, 256*kib) <= maxJournaledBytes
}

// eachLoad runs each kind of request in a few shapes, on a little data.
func eachLoad(t *testing.T, kind, durability string, bytes int, check func(shape, round)) {
	t.Helper()
	for _, run := range []trial{produceLoad, fetchLoad} {
		for _, s := range []shape{
			{batchBytes: 1 * kib, partitions: 2}, {batchBytes: 256 * kib, partitions: 2}, {batchBytes: 1 * kib, partitions: 20},
		} {
			s.durability = durability
			check(s, run(t, kind, s, bytes/s.batchBytes, untimed))
		}
	}
}

// The load generator checks every reply, so this keeps both servers honest.
func TestBothServersCarryEachLoad(t *testing.T) {
	for _, kind := range []string{millrace, bare} {
		for _, durability := range []string{disk, replication} {
			eachLoad(t, kind, durability, mib, func(s shape, r round) {
				if r.Bytes < mib/2 {
					t.Errorf("%s, %v: moved only %d bytes", kind, s, r.Bytes)
				}
			})
		}
	}
}
