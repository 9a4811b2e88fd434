//go:build integration && linux

package compare

import (
	"github.com/millrace-broker/millrace/bench/load"
	"github.com/millrace-broker/millrace/segment/batch"
)

// figure is one thing that is read off a round.
type figure struct {
	name         string
	moreIsBetter bool
	of           func(round) float64
	// under, if above 0, is a target for Millrace that does not depend on Kafka.
	under float64
}

var (
	cpuPerGiB     = figure{name: "CPU s/GiB", of: func(r round) float64 { return r.cpu.Seconds() / (float64(r.Bytes) / gib) }}
	machinePerGiB = figure{name: "machine's CPU s/GiB", of: func(r round) float64 { return r.machineCPU.Seconds() / (float64(r.Bytes) / gib) }}
	cpuPerRequest = figure{name: "CPU µs/request", of: func(r round) float64 { return float64(r.cpu.Microseconds()) / float64(r.Requests) }}
	machinePerAsk = figure{name: "machine's CPU µs/request", of: func(r round) float64 { return float64(r.machineCPU.Microseconds()) / float64(r.Requests) }}
	throughput    = figure{name: "MiB/s", moreIsBetter: true, of: func(r round) float64 { return float64(r.Bytes) / mib / r.Elapsed.Seconds() }}
	requestRate   = figure{name: "requests/s", moreIsBetter: true, of: func(r round) float64 { return float64(r.Requests) / r.Elapsed.Seconds() }}
	heap          = figure{name: "heap and stacks, MB", of: func(r round) float64 { return float64(r.anonymous) / 1e6 }}
	deliveryP50   = figure{name: "p50, µs", of: func(r round) float64 { return float64(r.Delivery.P50.Microseconds()) }}
	deliveryP99   = figure{name: "p99, µs", of: func(r round) float64 { return float64(r.Delivery.P99.Microseconds()) }}

	cpuPerRecord      = figure{name: "CPU µs/record", of: func(r round) float64 { return float64(r.cpu.Microseconds()) / float64(r.Records) }}
	cpuPerTransaction = figure{name: "CPU µs/transaction", of: cpuPerRequest.of}
	transactionRate   = figure{name: "transactions/s", moreIsBetter: true, of: requestRate.of}
)

// goal is a figure, and how many times better than the better Kafka's it should be, or 0 if it is only reported.
type goal struct {
	figure
	times float64
}

type workload struct {
	name   string
	change func(*load.Options)
	goals  []goal
	// bare says that the ceiling can take the load.
	bare bool
	// run, if set, takes a round in place of the load generator.
	run func(target, load.Options) round
	// rounds, if above 0, replaces the flag.
	rounds int
}

func (w workload) with(goals ...goal) workload {
	w.goals = goals
	return w
}

// options start from acks=all, 5 requests in flight, and 100-byte records.
func (w workload) options() load.Options {
	o := load.Defaults()
	o.Duration, o.Bytes = *roundTime, gib
	w.change(&o)
	return o
}

func shape(connections, partitionsEach, batchBytes int) func(*load.Options) {
	return func(o *load.Options) {
		o.Connections, o.Partitions, o.BatchBytes = connections, connections*partitionsEach, batchBytes
	}
}

func compressed(codec batch.Codec) func(*load.Options) {
	return func(o *load.Options) {
		shape(4, 1, 64*kib)(o)
		o.Codec = codec
	}
}

// longRounds stretches the rounds of workloads in which one stall on a new topic would decide the result.
const longRounds = 5

// Both tables have these.
var (
	largeBatches   = workload{name: "Produce, 256 KiB batches", change: shape(2, 1, 256*kib), bare: true}
	mediumBatches  = workload{name: "Produce, 16 KiB batches", change: shape(4, 1, 16*kib), bare: true}
	manyPartitions = workload{name: "Produce, 100 partitions of 1 KiB", change: shape(2, 100, kib), bare: true}
	oneRecord      = workload{name: "Produce, one record a request", bare: true, change: func(o *load.Options) {
		shape(16, 1, 0)(o)
		o.InFlight = 1
	}}
	paced = workload{name: "Producer to consumer, paced", change: func(o *load.Options) {
		shape(1, 1, 16*kib)(o)
		o.Mode, o.Rate, o.Duration = load.EndToEnd, 2000, longRounds*o.Duration
	}}
)

// workloads have the goals for equal durability.
var workloads = []workload{
	largeBatches.with(goal{cpuPerGiB, 4}, goal{machinePerGiB, 0}, goal{throughput, 2.5}, goal{heap, 15}),
	mediumBatches.with(goal{cpuPerGiB, 4.5}, goal{machinePerGiB, 0}, goal{throughput, 3.5}),
	oneRecord.with(goal{cpuPerRequest, 2.8}, goal{machinePerAsk, 0}, goal{requestRate, 2}),
	manyPartitions.with(goal{cpuPerGiB, 3.5}, goal{machinePerGiB, 0}),
	{name: "Produce, lz4", change: compressed(batch.LZ4), goals: []goal{{cpuPerGiB, 2.5}}},
	{name: "Produce, zstd", change: compressed(batch.Zstd), goals: []goal{{cpuPerGiB, 2}}},
	{name: "Produce, fsync before each ack", change: func(o *load.Options) {
		o.Connections, o.Partitions, o.BatchBytes, o.InFlight, o.TopicSettings = 64, 1, 0, 1, map[string]string{"flush.messages": "1"}
	}, goals: []goal{{requestRate, 10}}},
	{name: "Fetch, 1 MiB", change: func(o *load.Options) {
		shape(2, 1, 256*kib)(o)
		o.Mode, o.Bytes = load.Fetch, 0
	}, goals: []goal{{cpuPerGiB, 1.3}, {throughput, 0}}, bare: true},
	{name: "Fetch, 100 partitions of 1 KiB", change: func(o *load.Options) {
		shape(2, 100, kib)(o)
		o.Mode, o.Bytes, o.FetchBytes = load.Fetch, 0, kib
	}, goals: []goal{{cpuPerGiB, 12}, {throughput, 0}}, bare: true},
	paced.with(goal{deliveryP50, 1.5}, goal{deliveryP99, 8}),
}

var replicated = workload{name: "Three replicas, acks=all", change: func(o *load.Options) {
	shape(3, 1, 16*kib)(o)
	o.Replicas, o.Duration, o.TopicSettings = 3, longRounds*o.Duration, map[string]string{"min.insync.replicas": "2"}
}, goals: []goal{{cpuPerGiB, 5}, {machinePerGiB, 0}, {throughput, 5}}}
