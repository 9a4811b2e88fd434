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

var workloads = []workload{
	{"Produce, 256 KiB batches", shape(2, 1, 256*kib), []goal{{cpuPerGiB, 4}, {machinePerGiB, 0}, {throughput, 2.5}, {heap, 15}}, true},
	{"Produce, 16 KiB batches", shape(4, 1, 16*kib), []goal{{cpuPerGiB, 4.5}, {machinePerGiB, 0}, {throughput, 3.5}}, true},
	{"Produce, one record a request", func(o *load.Options) {
		shape(16, 1, 0)(o)
		o.InFlight = 1
	}, []goal{{cpuPerRequest, 2.8}, {machinePerAsk, 0}, {requestRate, 2}}, true},
	{"Produce, 100 partitions of 1 KiB", shape(2, 100, kib), []goal{{cpuPerGiB, 3.5}, {machinePerGiB, 0}}, true},
	{"Produce, lz4", compressed(batch.LZ4), []goal{{cpuPerGiB, 2.5}}, false},
	{"Produce, zstd", compressed(batch.Zstd), []goal{{cpuPerGiB, 2}}, false},
	{"Produce, fsync before each ack", func(o *load.Options) {
		o.Connections, o.Partitions, o.BatchBytes, o.InFlight, o.TopicSettings = 64, 1, 0, 1, map[string]string{"flush.messages": "1"}
	}, []goal{{requestRate, 10}}, false},
	{"Fetch, 1 MiB", func(o *load.Options) {
		shape(2, 1, 256*kib)(o)
		o.Mode, o.Bytes = load.Fetch, 0
	}, []goal{{cpuPerGiB, 1.3}, {throughput, 0}}, true},
	{"Fetch, 100 partitions of 1 KiB", func(o *load.Options) {
		shape(2, 100, kib)(o)
		o.Mode, o.Bytes, o.FetchBytes = load.Fetch, 0, kib
	}, []goal{{cpuPerGiB, 12}, {throughput, 0}}, true},
	{"Producer to consumer, paced", func(o *load.Options) {
		shape(1, 1, 16*kib)(o)
		o.Mode, o.Rate, o.Duration = load.EndToEnd, 2000, longRounds*o.Duration
	}, []goal{{deliveryP50, 1.5}, {deliveryP99, 8}}, false},
}

var replicated = workload{"Three replicas, acks=all", func(o *load.Options) {
	shape(3, 1, 16*kib)(o)
	o.Replicas, o.Duration, o.TopicSettings = 3, longRounds*o.Duration, map[string]string{"min.insync.replicas": "2"}
}, []goal{{cpuPerGiB, 5}, {machinePerGiB, 0}, {throughput, 5}}, false}
