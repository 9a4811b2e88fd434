package node

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/segment/batch"
)

const (
	topicMetric      = "kafka_server_brokertopicmetrics_"
	requestMetric    = "kafka_network_requestmetrics_"
	replicaMetric    = "kafka_server_replicamanager_"
	controllerMetric = "kafka_controller_kafkacontroller_"
)

func TestMetricsCountTrafficRequestsAndErrors(t *testing.T) {
	b := startBroker(t, withHTTP)
	b.createTopic("t", 1)
	b.createTopic("synced", 1, "flush.messages=1") // whose replies are parked
	link, records := b.connect(), plainBatch("a", "b", "c")
	size := float64(len(records))
	wantCode(t, produce(t, link, "t", 0, records).ErrorCode, nil)
	wantCode(t, produce(t, link, "synced", 0, records).ErrorCode, nil)
	wantCode(t, produce(t, link, "t", 7, records).ErrorCode, kerr.UnknownTopicOrPartition)
	ask[*kmsg.FetchResponse](t, link, 12, fetchRequest("t", 0))
	ask[*kmsg.FetchResponse](t, link, 12, fetchRequest("t", 99))
	listOffset(t, link, 6, "missing", -1)

	s := b.awaitMetrics(series{
		topicMetric + `bytesin_total{topic="t"}`:    size,
		topicMetric + `messagesin_total{topic="t"}`: 3,
		topicMetric + `bytesout_total{topic="t"}`:   size,
		topicMetric + `bytesin_total`:               2 * size,

		requestMetric + `requests_total{request="Produce"}`:                                      3,
		requestMetric + `requests_total{request="FetchConsumer"}`:                                2,
		requestMetric + `requests_total{request="FetchFollower"}`:                                0,
		requestMetric + `errors_total{request="Produce",error="UNKNOWN_TOPIC_OR_PARTITION"}`:     1,
		requestMetric + `errors_total{request="FetchConsumer",error="OFFSET_OUT_OF_RANGE"}`:      1,
		requestMetric + `errors_total{request="ListOffsets",error="UNKNOWN_TOPIC_OR_PARTITION"}`: 1,
		`millrace_request_duration_seconds_bucket{request="Produce",le="+Inf"}`:                  3,

		`kafka_log_log_size{topic="t",partition="0"}`:              size,
		`kafka_log_log_logendoffset{topic="t",partition="0"}`:      3,
		`millrace_log_dir_log_bytes{logDirectory="` + b.dir + `"}`: 2 * size,
		`kafka_server_kafkaserver_brokerstate`:                     3,
	})
	wantEqual(t, "a flush was timed", s.values["millrace_log_flush_duration_seconds_count"] > 0, true)

	ask[*kmsg.DeleteTopicsResponse](t, link, 5, &kmsg.DeleteTopicsRequest{TopicNames: []string{"t"}, TimeoutMillis: 30_000})
	b.awaitMetrics(series{topicMetric + `bytesin_total{topic="t"}`: noSeries, topicMetric + "bytesin_total": 2 * size})
}

func TestMetricsCountThrottling(t *testing.T) {
	b := startBroker(t, withHTTP)
	b.createTopic("t", 1)
	b.setQuota("client-id=test", "producer_byte_rate", 1000)
	resp := ask[*kmsg.ProduceResponse](t, b.connect(), 9, produceRequest("t", 0, 1, plainBatch(strings.Repeat("x", 100_000))))
	b.awaitMetrics(series{
		`millrace_throttled_requests_total{request="Produce"}`: 1,
		`millrace_throttled_seconds_total{request="Produce"}`:  (time.Duration(resp.ThrottleMillis) * time.Millisecond).Seconds(),
	})
}

func TestMetricsShowTheCleanersBacklog(t *testing.T) {
	b := startBroker(t, withHTTP, "log.cleaner.backoff.ms=3600000")
	b.createTopic("t", 1, "cleanup.policy=compact", "segment.bytes=1000", "min.compaction.lag.ms=3600000")
	var builder batch.Builder
	builder.Add(time.Now().UnixMilli(), []byte("key"), make([]byte, 600))
	link, records := b.connect(), builder.Build()
	for range 3 { // a segment each, of which the last is not closed
		wantCode(t, produce(t, link, "t", 0, records).ErrorCode, nil)
	}
	b.awaitMetrics(series{`millrace_log_cleaner_backlog_bytes{logDirectory="` + b.dir + `"}`: float64(2 * len(records))})
}

func TestMetricsShowAFailedCompaction(t *testing.T) {
	b := startBroker(t, withHTTP, "log.cleaner.backoff.ms=10")
	b.createTopic("t", 1, "cleanup.policy=compact", "segment.bytes=1000")
	var builder batch.Builder
	builder.Add(time.Now().UnixMilli(), []byte("key"), make([]byte, 600))
	link, records := b.connect(), builder.Build()
	wantCode(t, produce(t, link, "t", 0, records).ErrorCode, nil)
	file, err := os.OpenFile(filepath.Join(b.dir, "t-0", "00000000000000000000.log"), os.O_WRONLY, 0)
	must(t, err)
	_, err = file.WriteAt([]byte("rot"), 300)
	must(t, err)
	must(t, file.Close())
	wantCode(t, produce(t, link, "t", 0, records).ErrorCode, nil) // which closes the damaged segment
	b.awaitMetrics(series{`kafka_log_logcleanermanager_uncleanable_partitions_count{logDirectory="` + b.dir + `"}`: 1})
}

func TestMetricsFollowAPartitionThroughFailures(t *testing.T) {
	c := startCluster(t, 3, withHTTP, "min.insync.replicas=2")
	controller := c.controller()
	var others testCluster
	for _, b := range c {
		if b != controller {
			others = append(others, b)
		}
	}
	leader, follower := others[0], others[1]
	c.place(leader.id, follower.id)
	leader.writePlaced("a")
	// A fetch may be repeated, so these are the least.
	size := float64(len(plainBatch("a")))
	follower.awaitAtLeast(topicMetric+"replicationbytesin_total", size)
	leader.awaitAtLeast(topicMetric+"replicationbytesout_total", size)
	leader.awaitMetrics(series{
		replicaMetric + "leadercount": 1, replicaMetric + "underreplicatedpartitions": 0, replicaMetric + "atminisrpartitioncount": 1,
		topicMetric + "bytesout_total": 0, controllerMetric + "activecontrollercount": 0,
	})

	follower.stop()
	leader.awaitMetrics(series{
		replicaMetric + "underreplicatedpartitions": 1, replicaMetric + "underminisrpartitioncount": 1,
		`kafka_cluster_partition_underreplicated{topic="placed",partition="0"}`: 1,
	})
	follower.start()
	leader.awaitMetrics(series{replicaMetric + "underreplicatedpartitions": 0})
	leader.awaitAtLeast(replicaMetric+"isrexpands_total", 1)

	follower.stop()
	c.awaitPlaced(leader.id, leader.id)
	leader.stop()
	follower.dir = t.TempDir() // or it would still be eligible
	follower.start()
	controller.awaitMetrics(series{
		controllerMetric + "activecontrollercount": 1, controllerMetric + "activebrokercount": 2, controllerMetric + "offlinepartitionscount": 1,
	})
	follower.awaitReadiness("/readyz", "")
	follower.awaitReadiness("/readyz?in-sync", "1 of the broker's replicas are out of sync")

	wantCode(t, c.elect(uncleanElection), nil)
	controller.awaitMetrics(series{
		controllerMetric + "offlinepartitionscount": 0, controllerMetric + "preferredreplicaimbalancecount": 1,
		"kafka_controller_controllerstats_uncleanleaderelections_total": 1,
	})
	follower.awaitReadiness("/readyz?in-sync", "")
}

// As in Kafka, min.insync.replicas cannot ask for more replicas than a partition has.
func TestAPartitionWithFewerReplicasThanTheMinimumIsAtIt(t *testing.T) {
	b := startBroker(t, withHTTP)
	b.createTopic("t", 1, "min.insync.replicas=2")
	b.awaitMetrics(series{replicaMetric + "atminisrpartitioncount": 1, replicaMetric + "underminisrpartitioncount": 0})
}

func TestMetricsShowAnOpenTransaction(t *testing.T) {
	b, writer := startTxnBroker(t, withHTTP)
	writer.add(0)
	writer.write(0, "a")
	stalled := `millrace_last_stable_offset_stalled_seconds{topic="` + txnTopic + `",partition="0"}`
	b.awaitAtLeast(stalled, 0.001)
	b.awaitAtLeast("millrace_transaction_oldest_open_seconds", 0.001)
	writer.commit()
	b.awaitMetrics(series{stalled: noSeries, "millrace_transactions_open": 0, "millrace_transaction_oldest_open_seconds": 0})

	// The marker is one offset more, which no consumer will ever be handed.
	testCluster{b}.groupCoordinator("g")
	b.groupClient("g").commit(txnTopic, 1)
	b.awaitMetrics(series{`millrace_group_lag_records{group="g"}`: 1, `millrace_group_lag_seconds{group="g"}`: 0})
}

func TestLagOfAPartitionThatTheCoordinatorDoesNotHold(t *testing.T) {
	c := startCluster(t, 3, withHTTP, "offsets.topic.num.partitions=1")
	coordinator := c.groupCoordinator("behind")
	leader := c[int(coordinator.id)%len(c)]
	c.place(leader.id)
	began := time.Now().Truncate(time.Millisecond)
	leader.produceAged(placed.Topic, 0, 3*time.Hour, 2*time.Hour, time.Hour)
	coordinator.groupClient("behind").commit(placed.Topic, 1)
	coordinator.groupClient("done").commit(placed.Topic, 3)

	const behind, done = `{group="behind",topic="placed",partition="0"}`, `{group="done",topic="placed",partition="0"}`
	s := coordinator.awaitMetrics(series{
		"millrace_consumer_lag_records" + behind: 2, `millrace_group_lag_records{group="behind"}`: 2,
		"millrace_consumer_lag_records" + done: 0, "millrace_consumer_lag_seconds" + done: 0,
	})
	if got := s.values["millrace_consumer_lag_seconds"+behind]; got < 7200 || got > 7201+time.Since(began).Seconds() {
		t.Errorf("a lag of %v seconds, behind a record of two hours ago", got)
	}
	wantEqual(t, "the leader reports it too", leader.scrape().has("millrace_consumer_lag_records"+behind), false)

	leader.stop()
	coordinator.awaitMetrics(series{
		"millrace_consumer_lag_records" + behind: noSeries, `millrace_group_lag_records{group="behind"}`: noSeries,
		`millrace_group_lag_unknown_partitions{group="behind"}`: 1,
	})
}

func TestNoGroupNameBreaksAScrape(t *testing.T) {
	b := startGroupBroker(t, withHTTP)
	long := strings.Repeat("é", 5000)
	names := []string{"", "a\xffb", "a\x01b", "a\x02b", "a?b", "line\nbreak", `quote"} 1\`, "größe", long + "1", long + "2"}
	for _, name := range names {
		b.groupClient(name).commit("a", 0)
	}
	s := b.awaitMetrics(series{`millrace_group_members{group="quote\"} 1\\"}`: 0, `millrace_group_members{group="größe"}`: 0})
	wantEqual(t, "series", s.family("millrace_group_members").series, len(names))
}

func TestSeriesAreLimited(t *testing.T) {
	b := startGroupBroker(t, withHTTP, "millrace.metrics.max.series=2")
	b.groupClient("g").commit("a", 0, 0)
	b.groupClient("g").commit("b", 0, 0)
	mustProduce(t, b.connect(), "b", 1, "x")
	s := b.awaitMetrics(series{
		`millrace_group_lag_records{group="g"}`: 1, replicaMetric + "partitioncount": 5, // sums still count everything
		`millrace_consumer_lag_records{group="g",topic="a",partition="1"}`: 0, `millrace_consumer_lag_records{group="g",topic="b",partition="1"}`: noSeries,
	})
	wantEqual(t, "series", s.family("kafka_log_log_size").series, 2)
	// One topic of three in 3 metrics, three replicas of five in 4, and two offsets of four in 2.
	wantEqual(t, "dropped", s.values["millrace_metrics_dropped_series"], 3+3*4+2*2)
}

func TestCountedRequestsDoNotAllocate(t *testing.T) {
	b := startBroker(t, withHTTP)
	b.createTopic("t", 1)
	conn, err := net.Dial("tcp", b.Addr())
	must(t, err)
	defer func() { must(t, conn.Close()) }()
	must(t, conn.SetDeadline(time.Now().Add(testPatience)))
	write, read, reply := produceRequest("t", 0, -1, plainBatch("x")), fetchRequest("t", 0), make([]byte, 1<<20)
	write.Version, read.Version = 9, 12
	byID := produceRequest("", 0, -1, plainBatch("x"))
	byID.Version, byID.Topics[0].TopicID = 13, b.cluster.Topic("t").ID

	const tries = 100
	for _, req := range []kmsg.Request{write, byID, read} {
		frame, least := framed(req), math.Inf(1)
		for range tries { // the least, as the background allocates too, and with the race detector pools forget
			least = min(least, testing.AllocsPerRun(1, func() {
				_, err := conn.Write(frame)
				if err == nil {
					_, err = io.ReadFull(conn, reply[:4])
				}
				if err == nil {
					_, err = io.ReadFull(conn, reply[:binary.BigEndian.Uint32(reply)])
				}
				if err != nil {
					t.Fatal(err)
				}
			}))
		}
		wantEqual(t, "allocations of "+kmsg.NameForKey(req.Key()), least, 0)
	}
	s := b.awaitMetrics(series{ // AllocsPerRun runs once more to warm up
		topicMetric + "messagesin_total": 4 * tries, requestMetric + `requests_total{request="FetchConsumer"}`: 2 * tries,
	})
	wantEqual(t, "records were fetched", s.values[topicMetric+"bytesout_total"] > 0, true)
}

// BenchmarkScrape reads the metrics of 10,000 partitions over HTTP, with a group that lags in each of them.
func BenchmarkScrape(b *testing.B) {
	const topics, partitions = 100, 100
	broker := startGroupBroker(b, withHTTP)
	link, reader := broker.connect(), broker.groupClient("g")
	for i := range topics {
		topic := fmt.Sprint("topic-", i)
		broker.createTopic(topic, partitions)
		for index := range int32(partitions) {
			mustProduce(b, link, topic, index, "x")
		}
		reader.commit(topic, make([]int64, partitions)...)
	}
	before := broker.awaitMetrics(series{`millrace_group_lag_records{group="g"}`: topics * partitions})
	var slowest time.Duration
	for b.Loop() {
		began := time.Now()
		_, body := httpGet(b, broker.HTTPAddr(), "/metrics")
		slowest = max(slowest, time.Since(began))
		b.SetBytes(int64(len(body)))
	}
	b.ReportMetric(float64(slowest.Milliseconds()), "slowest-ms")
	const cpu = "process_cpu_seconds_total" // of the client too, and of the measuring of lag
	b.ReportMetric(1000*(broker.scrape().values[cpu]-before.values[cpu])/float64(b.N), "cpu-ms/op")
}
