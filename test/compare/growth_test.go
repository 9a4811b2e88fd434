//go:build integration && linux

package compare

import (
	"fmt"
	"testing"

	"github.com/millrace-broker/millrace/internal/load"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// BenchmarkGrowth measures one request on a broker that holds the usual amount of something, and ten times that.
func BenchmarkGrowth(b *testing.B) {
	for _, growth := range []struct {
		name  string
		usual int
		// hold makes the broker hold that many, and returns the topic to measure.
		hold func(c *cluster, n int) load.Options
	}{
		{"partitions", 1000, holdPartitions}, {"connections", 1000, holdConnections},
		{"segments", 100, func(c *cluster, n int) load.Options { return holdLog(c, n, mib) }},
		{"GiB", 1, func(c *cluster, n int) load.Options { return holdLog(c, n, gib) }},
	} {
		for _, n := range []int{growth.usual, 10 * growth.usual} {
			b.Run(fmt.Sprint(growth.name, "=", n), func(b *testing.B) {
				c := (&bench{b: b}).prepare(millrace, 1).start()
				defer c.discard()
				o := growth.hold(c, n)
				o.Duration, o.Bytes, o.InFlight, o.FetchBytes = *roundTime, 0, 1, o.BatchBytes
				var r round
				for _, o.Mode = range []load.Mode{load.Fetch, load.Produce} {
					r = c.target().measure(o, 256*mib)
					b.ReportMetric(cpuPerRequest.of(r), string(o.Mode)+"-cpu-µs")
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(r.resident)/1e6, "resident-MB")
			})
		}
	}
}

// holdLog fills one partition with segments.
func holdLog(c *cluster, segments, segmentBytes int) load.Options {
	o := load.Defaults()
	o.Partitions, o.Connections, o.Duration, o.Bytes = 1, 1, 0, int64(segments*segmentBytes)
	o.TopicSettings = map[string]string{"segment.bytes": fmt.Sprint(segmentBytes)}
	c.target().measure(o, 0)
	// Reading it all shows whether memory follows.
	o.Mode = load.Fetch
	c.target().measure(o, 0)
	return o
}

// holdPartitions puts a batch in each partition of another topic.
func holdPartitions(c *cluster, partitions int) load.Options {
	o := load.Defaults()
	o.Topic, o.Partitions, o.Connections, o.BatchBytes, o.Bytes = "wide", partitions, 10, kib, 1
	c.target().measure(o, 0)
	return holdLog(c, 1, 256*mib)
}

// holdConnections leaves connections open that have each made a request.
func holdConnections(c *cluster, connections int) load.Options {
	o := load.Defaults()
	o.Brokers, o.Topic, o.Connections, o.BatchBytes, o.Bytes = harness.Addrs(c.brokers), "crowded", connections, 0, 1
	run, err := load.Prepare(c.b.Context(), o)
	harness.Check(c.b, err)
	c.b.Cleanup(run.Close)
	_, err = run.Measure(c.b.Context(), nil)
	harness.Check(c.b, err)
	return holdLog(c, 1, 256*mib)
}
