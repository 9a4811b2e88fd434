package metrics

import (
	"runtime"

	"github.com/millrace-broker/millrace/internal/version"
)

func writeBuild(p *page) {
	p.gauge("millrace_build_info", "Always 1.").add(label("version", version.Get().Version).with("goversion", runtime.Version()), 1)
}

func (h *handler) writeLife(p *page) {
	writeBuild(p)
	p.gauge("kafka_server_kafkaserver_brokerstate",
		"1 starting, 2 recovering, 3 running, 6 handing its partitions over, 7 shutting down.").is(int64(h.State()))
	progress := h.Engine.LoadProgress()
	p.gauge("millrace_startup_logs", "Logs found at start-up.").is(int64(progress.Logs))
	p.gauge("millrace_startup_logs_loaded", "Logs that start-up has loaded or recovered so far.").is(int64(progress.LogsLoaded))
	p.gauge("millrace_startup_segments_recovered", "Segments that start-up has checked batch by batch.").is(int64(progress.SegmentsRecovered))
}

// writeCluster leaves the cluster's figures to the controller, as Kafka does, so that they can be summed over the brokers.
func (h *handler) writeCluster(p *page, parts *Parts) {
	var brokers, topics, partitions, offline, notPreferred int64
	active := parts.Controller.Active()
	if active {
		brokers = int64(len(parts.Metadata.Brokers()))
		for _, topic := range parts.Metadata.Topics() {
			topics++
			for _, partition := range topic.Partitions {
				partitions++
				offline += oneIf(parts.Metadata.Broker(partition.Leader) == nil)
				notPreferred += oneIf(len(partition.Replicas) > 0 && partition.Leader != partition.Replicas[0])
			}
		}
	}
	const controller = "kafka_controller_kafkacontroller_"
	p.gauge(controller+"activecontrollercount", "1 on the controller. The other kafkacontroller metrics are 0 on other brokers.").is(oneIf(active))
	p.gauge(controller+"activebrokercount", "Live brokers.").is(brokers)
	p.gauge(controller+"globaltopiccount", "Topics in the cluster.").is(topics)
	p.gauge(controller+"globalpartitioncount", "Partitions in the cluster.").is(partitions)
	p.gauge(controller+"offlinepartitionscount", "Partitions without a leader.").is(offline)
	p.gauge(controller+"preferredreplicaimbalancecount", "Partitions that their first replica does not lead.").is(notPreferred)
	p.counter("kafka_controller_controllerstats_uncleanleaderelections_total",
		"Leaders that this broker has elected from outside the in-sync set.").is(h.Events.UncleanElections.Load())
	p.counter("kafka_server_sessionexpirelistener_zookeeperexpires_total", "Sessions with ZooKeeper or the quorum that have expired.").
		is(h.Events.ExpiredSessions.Load())
}
