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

// sustainedBytes is more than the kernel leaves dirty.
const sustainedBytes = 8 * gib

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
		harness.NewCommand(b, "dd", "if=/dev/zero", "of="+path, "bs=1M", fmt.Sprint("count=", sustainedBytes/mib), "conv=fsync").Must()
		b.ReportMetric(sustainedBytes/mib/time.Since(began).Seconds(), "MiB/s")
		b.ReportMetric(0, "ns/op")
		harness.Check(b, os.Remove(path))
	})
}

// sustain counts the time until all is on the disk.
func (c *cluster) sustain(b *testing.B, requestsPerSecond float64) {
	b.Helper()
	defer c.discard()
	o := load.Defaults()
	o.BatchBytes, o.Duration, o.Bytes = 256*kib, 0, gib
	warming := turn{open: c.newTopic, options: o}
	warm(c.side, func() spent { return warming.take().spent })

	o.Topic, o.Bytes, o.Rate = newTopicName(), sustainedBytes, requestsPerSecond
	r := c.target().measure(o, 0)
	began, before := time.Now(), c.target().spent()
	c.sync(o.Topic)
	b.ReportMetric(sustainedBytes/mib/(r.Elapsed+time.Since(began)).Seconds(), "MiB/s")
	syncing := c.target().spent().since(before)
	r.cpu, r.machineCPU = r.cpu+syncing.cpu, r.machineCPU+syncing.machineCPU
	b.ReportMetric(cpuPerGiB.of(r), "cpu-s/GiB")
	b.ReportMetric(machinePerGiB.of(r), "machine-cpu-s/GiB")
	b.ReportMetric(r.Reply.P99.Seconds()*1000, "p99-ms")
	b.ReportMetric(0, "ns/op")
}
