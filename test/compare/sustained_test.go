//go:build integration && linux

package compare

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/bench/load"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// sustained is a load that the page cache cannot put off.
func sustained() workload {
	return workload{
		name: fmt.Sprintf("Produce, 256 KiB batches, %d GiB, until it is on the disk", *sustainedGiB),
		change: func(o *load.Options) {
			largeBatches.change(o)
			o.Duration, o.Bytes = 0, *sustainedGiB*gib
		},
		run: target.writeToDisk, rounds: min(*rounds, *coldRuns), bare: true,
	}
}

// writeToDisk counts the time until all is on the disk. It warms no memory, as no long load finds it warm.
func (t target) writeToDisk(o load.Options) round {
	run := t.prepare(o)
	defer run.Close()
	return t.timed(o, func() load.Result {
		began := time.Now()
		result, err := run.Measure(t.b.Context(), nil)
		harness.Check(t.b, err)
		if t.cluster != nil { // The ceiling takes this load only when it syncs.
			t.cluster.sync(o.Topic)
		}
		result.Elapsed = time.Since(began)
		return result
	})
}

// BenchmarkSustained writes through each broker, flat out and then paced, and straight to a file.
func BenchmarkSustained(b *testing.B) {
	bench := &bench{b: b}
	for _, s := range brokerSides() {
		for _, pace := range []struct {
			name string
			rate float64
		}{{"flat-out", 0}, {"350MiBps", 350 * mib / (256 * kib)}} {
			b.Run(fmt.Sprint(s, "/", pace.name), func(sub *testing.B) { bench.prepare(s, 1).start().sustain(sub, pace.rate) })
		}
	}
	b.Run("disk", func(b *testing.B) {
		path, began := filepath.Join(b.TempDir(), "plain"), time.Now()
		harness.NewCommand(b, "dd", "if=/dev/zero", "of="+path, "bs=1M", fmt.Sprint("count=", *sustainedGiB*gib/mib), "conv=fsync").Must()
		b.ReportMetric(float64(*sustainedGiB*gib/mib)/time.Since(began).Seconds(), "MiB/s")
		b.ReportMetric(0, "ns/op")
		harness.Check(b, os.Remove(path))
	})
}

func (c *cluster) sustain(b *testing.B, requestsPerSecond float64) {
	b.Helper()
	defer c.discard()
	o := sustained().options()
	o.Bytes = gib
	warming := turn{open: c.newTopic, options: o}
	warm(c.side, func() spent { return warming.take().spent })

	o.Topic, o.Bytes, o.Rate = newTopicName(), *sustainedGiB*gib, requestsPerSecond
	r := c.target().writeToDisk(o)
	b.ReportMetric(throughput.of(r), "MiB/s")
	b.ReportMetric(cpuPerGiB.of(r), "cpu-s/GiB")
	b.ReportMetric(machinePerGiB.of(r), "machine-cpu-s/GiB")
	b.ReportMetric(r.Reply.P99.Seconds()*1000, "p99-ms")
	b.ReportMetric(0, "ns/op")
}
