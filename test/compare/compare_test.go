//go:build integration && linux

package compare

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/bench/load"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// BenchmarkDurable makes the manual's first table, in which Millrace syncs and Kafka does not, and its repeat with
// slower syncs.
func BenchmarkDurable(b *testing.B) {
	bench, results := &bench{b: b}, tables{syncing: {caption: "**Millrace syncing, Kafka not**, each with its defaults."}}
	if *syncDelay > 0 {
		results[syncingSlowly] = &table{caption: bench.describeDelay(), undelayed: results[syncing]}
	}
	defer results.salvage(b)
	bench.compareAll(results, durableWorkloads(), durableReplicated)
	bench.compareLives(results, results.contestants(millrace), durableLives)
	results[syncing].publish(b, "durable", keepsResults())
	if slow := results[syncingSlowly]; slow != nil {
		slow.publish(b, "slow syncs", keepsResults())
	}
}

// BenchmarkSideBySide makes the manual's table at equal durability, and its chart.
func BenchmarkSideBySide(b *testing.B) {
	equal := &table{caption: "**At equal durability**: Millrace has `millrace.durability=replication`."}
	bench, results := &bench{b: b}, tables{notSyncing: equal}
	defer results.salvage(b)
	bench.compareAll(results, workloads, replicated)
	bench.compareLives(results, results.contestants(brokerSides()...), lives)
	equal.publish(b, "side by side", keepsResults())
	if keepsResults() {
		harness.Check(b, os.WriteFile(filepath.Join(manual, "performance.svg"), equal.chart(), 0o644))
	}
}

// keepsResults reports whether tables go into the manual, where a part must not replace the whole.
func keepsResults() bool { return *write && *withKafka && *only == "" && *profiles == "" }

func (bench *bench) compareAll(results tables, onOne []workload, onThree workload) {
	brokers := results.contestants(brokerSides()...)
	bench.compare(results, brokers, 1, onOne...)
	for _, who := range brokers { // Clusters that took turns would leave each other no time to compile.
		bench.compare(results, []contestant{who}, 3, onThree)
	}
}

// compare keeps one cluster of each contestant up for all the workloads, so that the JVMs stay warm.
func (bench *bench) compare(results tables, brokers []contestant, size int, workloads ...workload) {
	var clusters []*cluster
	for _, w := range workloads {
		if !chosen(w.name) {
			continue
		}
		for _, who := range brokers[len(clusters):] {
			c := bench.enter(who, size).start()
			defer c.discard()
			clusters = append(clusters, c)
		}
		fmt.Println(time.Now().Format(time.TimeOnly), w.name)
		var turns []turn
		for i, c := range clusters {
			turns = append(turns, turn{contestant: brokers[i], open: c.newTopic})
		}
		if w.bare {
			for _, who := range results.contestants(ceiling) {
				open := func(o *load.Options) (target, func()) { return bench.startCeiling(who.mode, *o) }
				turns = append(turns, turn{contestant: who, open: open})
			}
		}
		takeTurns(results, w, turns)
	}
}

// turn is one contestant's part in a workload.
type turn struct {
	contestant
	// open returns where an empty topic can be had, and how to be rid of it.
	open func(*load.Options) (target, func())

	options load.Options
	// run is the workload's.
	run      func(target, load.Options) round
	profiled bool
	target   target
	close    func()
	written  int64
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

// takeTurns interleaves the sides, so that what else happens on the machine falls on all alike.
func takeTurns(results tables, w workload, turns []turn) {
	for i := range turns {
		t := &turns[i]
		t.options, t.run, t.written = w.options(), w.run, 256*mib
		if t.mode == syncingSlowly && t.options.Mode == load.EndToEnd {
			t.options.InFlight = 32 // Five cannot carry the rate, and the times would only tell how long the round was.
		}
		if t.options.Mode == load.Fetch {
			t.target, t.close = t.open(&t.options)
			defer t.close()
			filling := t.options
			filling.Mode, filling.Duration, filling.Bytes = load.Produce, 0, 128*mib
			t.target.measure(filling, 0)
		}
		t.options.Bytes = min(t.options.Bytes, gib)
		warm(t.side, func() spent { return t.take().spent })
		t.options.Bytes, t.profiled = w.options().Bytes, *profiles != "" && t.side == millrace
	}
	for range cmp.Or(w.rounds, *rounds) {
		for i := range turns {
			r := turns[i].take()
			for _, table := range results.of(turns[i].contestant) {
				for _, g := range w.goals {
					table.addRound(w.name, g, turns[i].side, r)
				}
			}
		}
	}
}

func (t *turn) take() round {
	if t.options.Mode == load.Fetch {
		return t.target.withProfiles(t.profiled).measure(t.options, 0)
	}
	target, discard := t.open(&t.options)
	defer discard()
	// A partition's first batch makes files, and Kafka's followers take up to a second to start on a new topic.
	// Its first index entries, after 4 KiB, have the kernel read megabytes ahead in Kafka's sparse index files.
	first := t.options
	first.Duration, first.Bytes = 0, int64(first.Partitions*(3*first.BatchBytes+8*kib))
	target.measure(first, 0)
	target = target.withProfiles(t.profiled)
	if t.run != nil {
		return t.run(target, t.options)
	}
	r := target.measure(t.options, t.written+t.written/4)
	t.written = r.Bytes * int64(t.options.Replicas)
	return r
}
