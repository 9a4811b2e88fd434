//go:build integration && linux

// Package compare measures Millrace beside Apache Kafka, as real processes. Each of its benchmarks is
// meant to run once (-benchtime 1x). docs/performance.md gives the method, and -write puts the figures there.
package compare

import (
	"flag"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

var (
	warmUp       = flag.Duration("warm-up", 2*time.Minute, "the longest that a JVM gets to finish compiling for a workload")
	rounds       = flag.Int("rounds", 5, "how many rounds are measured")
	coldRuns     = flag.Int("cold-runs", 3, "how often starting, stopping and the sustained load are measured")
	roundTime    = flag.Duration("round", 2*time.Second, "the longest that a round lasts")
	only         = flag.String("only", "", "run only the workloads that match this `pattern`")
	withKafka    = flag.Bool("kafka", true, "run Apache Kafka too")
	syncDelay    = flag.Duration("sync-delay", 2*time.Millisecond, "what the second durable table adds to each sync; 0 leaves it out")
	sustainedGiB = flag.Int64("sustained-gib", 8, "the size of the sustained load; 8 is more than the kernel leaves dirty")
	profiles     = flag.String("profiles", "", "put a CPU profile of each of Millrace's measured rounds in this `directory`")
	write        = flag.Bool("write", false, "put the results in the manual")
)

const kib, mib, gib = 1 << 10, 1 << 20, 1 << 30

func chosen(workload string) bool { return regexp.MustCompile(*only).MatchString(workload) }

// side is a column of a table.
type side int

const (
	millrace side = iota
	kafka3
	kafka4
	ceiling
	sideCount
)

func (s side) String() string {
	return [sideCount]string{"Millrace", "Kafka " + harness.Release3.Version, "Kafka " + harness.Release4.Version, "Ceiling"}[s]
}

func brokerSides() []side {
	if *withKafka {
		return []side{millrace, kafka3, kafka4}
	}
	return []side{millrace}
}

// mode is how Millrace and the ceiling treat the disk. Each has a table.
type mode int

const (
	syncing mode = iota
	syncingSlowly
	notSyncing
)

// contestant is a side in a mode. Kafka has the same in all.
type contestant struct {
	side
	mode mode
}

func (c contestant) isKafka() bool { return c.side == kafka3 || c.side == kafka4 }

// tuned is given to every broker. It leaves socket buffers to the kernel, which is Kafka's best, and durability alone.
// The delay before deleting is also how often Kafka looks for something to delete, so 0 would cost it CPU all the time.
var tuned = harness.Settings{
	"socket.send.buffer.bytes": "-1", "socket.receive.buffer.bytes": "-1", "replica.socket.receive.buffer.bytes": "-1",
	"num.recovery.threads.per.data.dir": "2", "log.segment.delete.delay.ms": "250", "auto.create.topics.enable": "false",
	"group.initial.rebalance.delay.ms": "0", "offsets.topic.replication.factor": "1",
	"transaction.state.log.replication.factor": "1", "transaction.state.log.min.isr": "1",
}

// bench starts clusters, those that need it on a ZooKeeper that is already up.
type bench struct {
	b        *testing.B
	zk       *harness.ZooKeeper
	clusters int
	tools    map[string]string
}

// tool builds a program of the bench directory, once, and returns its path.
func (bench *bench) tool(name string) string {
	if bench.tools == nil {
		bench.tools = map[string]string{}
	}
	if bench.tools[name] == "" {
		bench.tools[name] = filepath.Join(bench.b.TempDir(), name)
		harness.NewCommand(bench.b, "go", "build", "-buildvcs=false", "-o", bench.tools[name], "../../bench/"+name).Must()
	}
	return bench.tools[name]
}

type cluster struct {
	b       *testing.B
	side    side
	brokers []*harness.Broker
}

// prepare returns brokers that have not started. A lone Millrace has its embedded store.
func (bench *bench) prepare(s side, size int) *cluster {
	c := &cluster{b: bench.b, side: s}
	if s == kafka4 {
		c.brokers = harness.NewKRaftCluster(c.b, size, tuned)
	}
	bench.clusters++
	for id := len(c.brokers) + 1; id <= size; id++ {
		settings, program := maps.Clone(tuned), harness.Millrace
		if s == kafka3 {
			program = harness.Kafka
		}
		if s == kafka3 || size > 1 {
			if bench.zk == nil {
				bench.zk = harness.StartZooKeeper(c.b)
			}
			settings["broker.id"], settings["zookeeper.connect"] = fmt.Sprint(id), fmt.Sprint(bench.zk.Connect(), "/", bench.clusters)
			settings["zookeeper.session.timeout.ms"] = fmt.Sprint(sessionTimeout.Milliseconds())
		}
		c.brokers = append(c.brokers, harness.NewBroker(c.b, program, settings))
	}
	for _, broker := range c.brokers {
		broker.FullSpeed = true
		if *profiles != "" && s != kafka3 && s != kafka4 {
			broker.Settings["millrace.http.profiling"] = "true"
		}
	}
	harness.MillraceBinary(c.b)
	return c
}

// enter is prepare for a contestant.
func (bench *bench) enter(who contestant, size int) *cluster {
	c := bench.prepare(who.side, size)
	if who.isKafka() {
		return c
	}
	for _, broker := range c.brokers {
		switch who.mode {
		case syncingSlowly:
			broker.Wrapper = bench.slowed()
		case notSyncing:
			broker.Settings["millrace.durability"] = "replication"
		}
	}
	return c
}

const sessionTimeout = 10 * time.Second

func (c *cluster) start() *cluster {
	for _, broker := range c.brokers {
		broker.Launch()
	}
	for _, broker := range c.brokers {
		broker.AwaitReady()
	}
	return c
}

// files returns what matches a pattern within the log directories.
func (c *cluster) files(pattern string) (paths []string) {
	for _, broker := range c.brokers {
		found, err := filepath.Glob(filepath.Join(broker.LogDir(), pattern))
		harness.Check(c.b, err)
		paths = slices.Concat(paths, found)
	}
	return paths
}
