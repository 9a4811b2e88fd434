//go:build integration && linux

package compare

import (
	"fmt"
	"testing"

	"github.com/millrace-broker/millrace/bench/load"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// BenchmarkGrowth measures one request on a broker that holds the usual amount of something, and ten times that.
func BenchmarkGrowth(b *testing.B) {
	for _, growth := range []struct {
		name  string
		usual int
		// openFiles is the logs' share of the descriptors, or 0 for the usual half.
		openFiles int
		// hold makes the broker hold that many, and returns the topic to measure.
		hold func(c *cluster, n int) load.Options
	}{
		{"partitions", 1000, 0, holdPartitions}, {"connections", 1000, 1000, holdConnections},
		{"segments", 100, 0, func(c *cluster, n int) load.Options { return holdLog(c, n, mib) }},
		{"GiB", 1, 0, func(c *cluster, n int) load.Options { return holdLog(c, n, gib) }},
	} {
		for _, n := range []int{growth.usual, 10 * growth.usual} {
			b.Run(fmt.Sprint(growth.name, "=", n), func(b *testing.B) {
				c := (&bench{b: b}).prepare(millrace, 1)
				c.brokers[0].Settings["millrace.log.max.open.files"] = fmt.Sprint(growth.openFiles)
				defer c.start().discard()
				c.reportRequestCost(growth.hold(c, n))
			})
		}
	}
}

// reportRequestCost fetches a batch a request, and produces only a record a request, so as not to grow what is held.
func (c *cluster) reportRequestCost(o load.Options) {
	o.Duration, o.InFlight, o.FetchBytes, o.BatchBytes = *roundTime, 1, o.BatchBytes, 0
	var r round
	for _, o.Mode = range []load.Mode{load.Fetch, load.Produce} {
		o.Bytes = map[load.Mode]int64{load.Fetch: 256 * mib, load.Produce: 2 * mib}[o.Mode]
		var costs []float64
		for range *rounds {
			r = c.target().measure(o, 4*mib)
			costs = append(costs, cpuPerRequest.of(r))
		}
		c.b.ReportMetric(median(costs), string(o.Mode)+"-cpu-µs")
	}
	c.b.ReportMetric(0, "ns/op")
	c.b.ReportMetric(float64(r.resident)/1e6, "resident-MB")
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
	o.Topic, o.Connections, o.BatchBytes, o.Bytes = "crowded", connections, 0, 1
	run := c.target().prepare(o)
	c.b.Cleanup(run.Close)
	_, err := run.Measure(c.b.Context(), nil)
	harness.Check(c.b, err)
	return holdLog(c, 1, 256*mib)
}
