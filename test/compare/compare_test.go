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

// BenchmarkSideBySide makes the manual's main table and its chart.
func BenchmarkSideBySide(b *testing.B) {
	bench, results := &bench{b: b}, new(table)
	defer results.salvage(b)
	bench.compare(results, brokerSides(), 1, workloads...)
	for _, s := range brokerSides() { // Clusters that took turns would leave each other no time to compile.
		bench.compare(results, []side{s}, 3, replicated)
	}
	bench.compareLives(results)
	keep := *write && *withKafka && *only == "" // a part must not replace the whole
	results.publish(b, "side by side", keep)
	if keep {
		harness.Check(b, os.WriteFile(filepath.Join(manual, "performance.svg"), results.chart(), 0o644))
	}
}

// compare keeps one cluster of each side up for all the workloads, so that the JVMs stay warm.
func (bench *bench) compare(results *table, sides []side, size int, workloads ...workload) {
	var clusters []*cluster
	for _, w := range workloads {
		if !chosen(w.name) {
			continue
		}
		for _, s := range sides[len(clusters):] {
			c := bench.prepare(s, size).start()
			defer c.discard()
			clusters = append(clusters, c)
		}
		fmt.Println(time.Now().Format(time.TimeOnly), w.name)
		var turns []turn
		for _, c := range clusters {
			turns = append(turns, turn{side: c.side, open: c.newTopic})
		}
		if w.bare {
			turns = append(turns, turn{side: ceiling, open: bench.newCeiling()})
		}
		takeTurns(results, w, turns)
	}
}

// turn is one side's part in a workload.
type turn struct {
	side side
	// open returns where an empty topic can be had, and how to be rid of it.
	open func(*load.Options) (target, func())

	options load.Options
	target  target
	close   func()
	written int64
}

var topicCount int

func newTopicName() string {
	topicCount++
	return fmt.Sprint("load", topicCount)
}

func (c *cluster) newTopic(o *load.Options) (target, func()) {
	o.Topic = newTopicName()
	return c.target(), func() { c.deleteTopic(o.Topic) }
}

func (bench *bench) newCeiling() func(*load.Options) (target, func()) {
	binary := filepath.Join(bench.b.TempDir(), "ceiling")
	harness.NewCommand(bench.b, "go", "build", "-buildvcs=false", "-o", binary, "../../bench/ceiling").Must()
	return func(o *load.Options) (target, func()) { return startCeiling(bench.b, binary, *o) }
}

// takeTurns interleaves the sides, so that what else happens on the machine falls on all alike.
func takeTurns(results *table, w workload, turns []turn) {
	for i := range turns {
		t := &turns[i]
		if t.options, t.written = w.options(), 256*mib; t.options.Mode == load.Fetch {
			t.target, t.close = t.open(&t.options)
			defer t.close()
			filling := t.options
			filling.Mode, filling.Duration, filling.Bytes = load.Produce, 0, 128*mib
			t.target.measure(filling, 0)
		}
		warm(t.side, func() spent { return t.take().spent })
	}
	for range *rounds {
		for i := range turns {
			r := turns[i].take()
			for _, g := range w.goals {
				results.addRound(w.name, g, turns[i].side, r)
			}
		}
	}
}

func (t *turn) take() round {
	if t.options.Mode == load.Fetch {
		return t.target.measure(t.options, 0)
	}
	target, discard := t.open(&t.options)
	defer discard()
	// A partition's first batch makes files, and Kafka's followers take up to a second to start on a new topic.
	// Its first index entries, after 4 KiB, have the kernel read megabytes ahead in Kafka's sparse index files.
	first := t.options
	first.Duration, first.Bytes = 0, int64(first.Partitions*(3*first.BatchBytes+8*kib))
	target.measure(first, 0)
	r := target.measure(t.options, t.written+t.written/4)
	t.written = r.Bytes * int64(t.options.Replicas)
	return r
}
