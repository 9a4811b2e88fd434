package config

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
)

// stockSettings has the values that Kafka 3.9 ships in its sample configuration.
const stockSettings = `# A broker on a local ZooKeeper
broker.id=0
zookeeper.connect=localhost:2181
zookeeper.connection.timeout.ms=18000

num.io.threads=8
num.network.threads=3
num.recovery.threads.per.data.dir=1
socket.receive.buffer.bytes=102400
socket.request.max.bytes=104857600
socket.send.buffer.bytes=102400

log.dirs=/tmp/kafka-logs
log.retention.check.interval.ms=300000
log.retention.hours=168
num.partitions=1

group.initial.rebalance.delay.ms=0
offsets.topic.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.replication.factor=1
`

func TestStockSettings(t *testing.T) {
	b, warnings := mustLoadFrom(t, saved(t, stockSettings))
	equal(t, warnings, []string{"ignored, because they tune parts of Kafka's Java broker that Millrace does not have: num.network.threads"})
	equal(t, b.Embedded(), false)
	equal(t, BrokerID.Of(b), 0)
	equal(t, b.LogDirs(), []string{"/tmp/kafka-logs"})
	equal(t, b.AdvertisedListeners(), []Listener{{"PLAINTEXT", "", 9092, "PLAINTEXT"}})
	equal(t, LogRetention.Of(b), 7*24*time.Hour)
	equal(t, NumRecoveryThreadsPerDataDir.Of(b), 1)
	equal(t, GroupInitialRebalanceDelay.Of(b), 0)
}

func TestDefaultsDependOnTheMode(t *testing.T) {
	alone, clustered := mustLoad(t), mustLoad(t, "zookeeper.connect=zk1:2181, zk2 /kafka/")
	equal(t, alone.Embedded(), true)
	equal(t, alone.Listeners(), []Listener{{"PLAINTEXT", "127.0.0.1", 9092, "PLAINTEXT"}})
	equal(t, alone.LogDirs(), []string{"./millrace-data"})
	equal(t, ZookeeperConnect.Of(clustered), "zk1:2181,zk2/kafka")
	for s, want := range map[Setting[int]][2]int{
		BrokerID:                             {-1, -1},
		OffsetsTopicReplicationFactor:        {1, 3},
		TransactionStateLogReplicationFactor: {1, 3},
		TransactionStateLogMinISR:            {1, 2},
		SocketSendBufferBytes:                {-1, 102400},
		NumRecoveryThreadsPerDataDir:         {runtime.GOMAXPROCS(0), runtime.GOMAXPROCS(0)},
	} {
		if got := [2]int{s.Of(alone), s.Of(clustered)}; got != want {
			t.Errorf("%s: got %v, want %v", s.Key(), got, want)
		}
	}
}

func TestEveryDefaultParses(t *testing.T) {
	for _, table := range []table{brokerTable, topicTable} {
		equal(t, len(table.byKey), len(table.all))
		for _, d := range table.all {
			for _, text := range []string{d.defaultText(false), d.defaultText(true), d.kafkas} {
				if _, err := d.parse(text); text != "" && (err != nil || d.format(text) != text) {
					t.Errorf("%s: default %q is invalid or not as Kafka prints it", d.key, text)
				}
			}
			if d == brokerTable.byKey[d.key] && (findIgnored(d.key) != nil) != (d.section == withoutEffect) {
				t.Errorf("%s must be reported as ignored if, and only if, it has no effect", d.key)
			}
		}
	}
}

func TestPrecedence(t *testing.T) {
	from := saved(t, "num.partitions=2\nnum.io.threads=2\nbackground.threads=2\nbroker.id=2\n")
	from.Environ = []string{
		"KAFKA_CFG_BACKGROUND_THREADS=4", "KAFKA_NUM_IO_THREADS=3", "KAFKA_BACKGROUND_THREADS=3", "KAFKA_CFG_BROKER_ID=4", "HOME=/root",
	}
	from.Overrides = []string{"broker.id=9", "broker.id = 5"}
	b, warnings := mustLoadFrom(t, from)
	equal(t, []int{NumPartitions.Of(b), NumIOThreads.Of(b), BackgroundThreads.Of(b), BrokerID.Of(b)}, []int{2, 3, 4, 5})
	equal(t, warnings, nil)
}

func TestTimes(t *testing.T) {
	for _, tc := range []struct {
		given string
		of    Setting[time.Duration]
		want  time.Duration
	}{
		{"log.retention.hours=2", LogRetention, 2 * time.Hour},
		{"log.retention.minutes=3 log.retention.hours=2", LogRetention, 3 * time.Minute},
		{"log.retention.ms=4 log.retention.minutes=3", LogRetention, 4 * time.Millisecond},
		{"log.retention.hours=-1", LogRetention, -time.Millisecond},
		{"log.retention.hours=2147483647", LogRetention, Forever},
		{"log.roll.hours=1", LogRoll, time.Hour},
		{"", LogFlushInterval, Forever},
		{"log.flush.scheduler.interval.ms=7", LogFlushInterval, 7 * time.Millisecond},
		{"zookeeper.session.timeout.ms=6000", ZookeeperConnectionTimeout, 6 * time.Second},
		{"log.message.timestamp.difference.max.ms=5", LogMessageTimestampAfterMax, 5 * time.Millisecond},
		{"leader.imbalance.check.interval.seconds=5", LeaderImbalanceCheckInterval, 5 * time.Second},
	} {
		if got := tc.of.Of(mustLoad(t, strings.Fields(tc.given)...)); got != tc.want {
			t.Errorf("%q: %s is %v, want %v", tc.given, tc.of.Key(), got, tc.want)
		}
	}
}

func TestRequestMemoryHoldsTheLargestRequest(t *testing.T) {
	equal(t, QueuedMaxRequestBytes.Of(mustLoad(t)), 512<<20)
	equal(t, QueuedMaxRequestBytes.Of(mustLoad(t, "socket.request.max.bytes=1073741824")), 1<<30)
	equal(t, QueuedMaxRequestBytes.Of(mustLoad(t, "queued.max.request.bytes=-1")), -1)
}

func TestListeners(t *testing.T) {
	b, warnings := mustLoadFrom(t, Sources{Environ: []string{
		"KAFKA_LISTENERS=in-house://0.0.0.0:9092, V_6://[::1]:9092,CONTROL://:0,SPARE://:0",
		"KAFKA_ADVERTISED_LISTENERS=IN-HOUSE://kafka-1:19092,V_6://[fe80::1%eth0]:19092,CONTROL://:0",
		"KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=in-house:plaintext,V_6:PLAINTEXT,CONTROL:PLAINTEXT,SPARE:PLAINTEXT,UNUSED:SSL",
		"KAFKA_INTER_BROKER_LISTENER_NAME=in-house",
		"KAFKA_CONTROL_PLANE_LISTENER_NAME=CONTROL",
		"KAFKA_LISTENER_NAME_IN___HOUSE_MAX_CONNECTIONS=5",
		"KAFKA_LISTENER_NAME_V__6_MAX_CONNECTIONS=6",
		"KAFKA_MAX_CONNECTIONS_PER_IP_OVERRIDES=app-1:100, 10.0.0.1:0,[::1]:2,::2:3",
	}})
	equal(t, warnings, nil)
	equal(t, b.Listeners(), []Listener{
		{"IN-HOUSE", "0.0.0.0", 9092, plaintext}, {"V_6", "::1", 9092, plaintext}, {"CONTROL", "", 0, plaintext}, {"SPARE", "", 0, plaintext},
	})
	equal(t, b.AdvertisedListeners(), []Listener{
		{"IN-HOUSE", "kafka-1", 19092, plaintext}, {"V_6", "fe80::1%eth0", 19092, plaintext}, {"CONTROL", "", 0, plaintext},
	})
	equal(t, []string{b.InterBrokerListener(), b.ControlPlaneListener()}, []string{"IN-HOUSE", "CONTROL"})
	equal(t, []int{b.ListenerMaxConnections("IN-HOUSE"), b.ListenerMaxConnections("V_6"), b.ListenerMaxConnections("SPARE")}, []int{5, 6, maxInt})
	equal(t, b.ConnectionOverrides(), map[string]int{"app-1": 100, "10.0.0.1": 0, "::1": 2, "::2": 3})
}

// TestMessages holds the wording of warnings and errors. A case is a file, in which "env" and "--override" lines stand
// for the other sources. Run it with -rewrite after a change.
func TestMessages(t *testing.T) {
	script, err := filepath.Abs("testdata/messages")
	if err != nil {
		t.Fatal(err)
	}
	from := saved(t, "")
	datadriven.RunTest(t, script, func(t *testing.T, d *datadriven.TestData) string {
		t.Helper()
		from, file := from, ""
		for line := range strings.SplitSeq(d.Input, "\n") {
			switch kind, rest, _ := strings.Cut(line, " "); kind {
			case "env":
				from.Environ = append(from.Environ, rest)
			case "--override":
				from.Overrides = append(from.Overrides, rest)
			default:
				file += line + "\n"
			}
		}
		write(t, from.File, file+"background.threads=10\n")
		_, warnings, err := Load(from)
		var out strings.Builder
		for _, warning := range warnings {
			fmt.Fprintln(&out, "warning:", warning)
		}
		if err != nil {
			return out.String() + "error: " + err.Error()
		}
		return out.String() + "ok"
	})
}

func TestWarningsAreBounded(t *testing.T) {
	var overrides []string
	for i := range 10 * maxFindings {
		overrides = append(overrides, fmt.Sprintf("key%d=1", i))
	}
	_, warnings := mustLoadFrom(t, Sources{Overrides: overrides})
	equal(t, len(warnings), maxFindings+1)
}

func TestAccessorsDoNotAllocate(t *testing.T) {
	b := mustLoad(t)
	equal(t, testing.AllocsPerRun(10, func() {
		topic, _ := b.StoredTopic(nil)
		_, _, _ = MessageMaxBytes.Of(b), TopicCleanupPolicy.Of(topic), b.Listeners()
	}), 0)
}

func BenchmarkLoad(b *testing.B) {
	from := Sources{File: filepath.Join(b.TempDir(), "server.properties"), Environ: os.Environ()}
	if err := os.WriteFile(from.File, []byte(stockSettings), 0o600); err != nil {
		b.Fatal(err)
	}
	b.ReportAllocs()
	for b.Loop() {
		if _, _, err := Load(from); err != nil {
			b.Fatal(err)
		}
	}
}
