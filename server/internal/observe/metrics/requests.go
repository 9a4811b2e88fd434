package metrics

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/server/internal/stats"
)

func writeTraffic(p *page, traffic *stats.Traffic) {
	total, byTopic := traffic.Read()
	topics := slices.DeleteFunc(slices.Sorted(maps.Keys(byTopic)), func(topic string) bool { return !p.caller.SeesTopic(topic) })
	flow := func(flow stats.Flow, name, help string) *family {
		f := p.counter("kafka_server_brokertopicmetrics_"+name+"_total", help)
		f.is(int64(total[flow]))
		return f
	}
	flowByTopic := func(which stats.Flow, name, help string) {
		f := flow(which, name, help+" The series without a topic is the broker's total.").limited()
		for _, topic := range topics {
			f.add(label("topic", topic), int64(byTopic[topic][which]))
		}
	}
	flowByTopic(stats.BytesIn, "bytesin", "Bytes of batches appended as leader.")
	flowByTopic(stats.RecordsIn, "messagesin", "Records appended as leader.")
	flowByTopic(stats.BytesOut, "bytesout", "Bytes of batches sent to consumers.")
	flow(stats.ReplicationBytesIn, "replicationbytesin", "Bytes of batches copied from leaders.")
	flow(stats.ReplicationBytesOut, "replicationbytesout", "Bytes of batches sent to followers.")
}

func writeRequests(p *page, parts *Parts) {
	each := func(f *family, add func(f *family, request labels, counters *stats.Request)) {
		parts.Requests.Each(func(name string, counters *stats.Request) { add(f, label("request", name), counters) })
	}
	each(p.counter("kafka_network_requestmetrics_requests_total", "Requests answered."),
		func(f *family, request labels, counters *stats.Request) {
			latency := counters.Latency.Read()
			f.add(request, int64(latency.Count()))
		})
	each(p.counter("kafka_network_requestmetrics_errors_total", "Error codes in responses, one for each partition or other entry that failed."),
		func(f *family, request labels, counters *stats.Request) {
			counts := counters.Errors()
			for _, code := range slices.Sorted(maps.Keys(counts)) {
				f.add(request.with("error", errorName(code)), int64(counts[code]))
			}
		})
	each(p.histogram("millrace_request_duration_seconds",
		"Time until a response is ready, with any wait for replicas, an fsync or a rebalance. A fetch counts until it is sent, less its wait for records."),
		func(f *family, request labels, counters *stats.Request) {
			f.addDistribution(request, counters.Latency.Read())
		})
	each(p.counter("millrace_throttled_requests_total", "Times that a quota has paused a client."),
		func(f *family, request labels, counters *stats.Request) {
			pauses, _ := counters.Throttled()
			f.add(request, int64(pauses))
		})
	each(p.counter("millrace_throttled_seconds_total", "The pauses that quotas have imposed, summed."),
		func(f *family, request labels, counters *stats.Request) {
			_, total := counters.Throttled()
			f.addSeconds(request, total.Seconds())
		})
	writeConnections(p, parts.Sockets.Connections())
}

func writeConnections(p *page, byListener map[string]int) {
	open := p.gauge("millrace_connections", "Open connections.")
	if !p.caller.SeesCluster() {
		total := 0
		for _, count := range byListener {
			total += count
		}
		open.is(int64(total))
		return
	}
	for _, listener := range slices.Sorted(maps.Keys(byListener)) {
		open.add(label("listener", listener), int64(byListener[listener]))
	}
}

func errorName(code int16) string {
	if code == kerr.NotLeaderForPartition.Code {
		return "NOT_LEADER_OR_FOLLOWER" // as Kafka has renamed it
	}
	return kerr.TypedErrorForCode(code).Message
}
