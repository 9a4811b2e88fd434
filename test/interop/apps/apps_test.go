//go:build interop

// Package apps runs Apache Kafka's own applications and tools against three Millrace brokers.
package apps

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

type cluster struct {
	brokers []*harness.Broker
	servers string // the value of bootstrap.servers
	admin   *kadm.Client
}

func startCluster(t *testing.T, programs ...harness.Program) cluster {
	t.Helper()
	return startOn(t, harness.StartZooKeeper(t), harness.Settings{}, programs...)
}

// startQuorum returns a cluster that offers all of Kafka 4's protocols.
func startQuorum(t *testing.T) cluster {
	t.Helper()
	c := startOn(t, nil, harness.BriskGroups(), harness.Millrace, harness.Millrace, harness.Millrace)
	harness.AwaitKafka4Protocols(t, c.brokers, harness.AllKafka4Protocols)
	return c
}

func startOn(t *testing.T, zk *harness.ZooKeeper, settings harness.Settings, programs ...harness.Program) cluster {
	t.Helper()
	maps.Copy(settings, harness.Settings{
		"auto.create.topics.enable":                                   "false",
		"auto.leader.rebalance.enable":                                "false",
		"offsets.topic.num.partitions":                                "3",
		"transaction.state.log.num.partitions":                        "3",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "1000",
	})
	brokers := harness.StartCluster(t, zk, settings, programs...)
	c := cluster{brokers: brokers, servers: strings.Join(harness.Addrs(brokers), ",")}
	c.admin = kadm.NewClient(c.client(t))
	return c
}

func startMillrace(t *testing.T) cluster {
	t.Helper()
	return startCluster(t, harness.Millrace, harness.Millrace, harness.Millrace)
}

func (c cluster) client(t *testing.T, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	return harness.NewClient(t, harness.Addrs(c.brokers), options...)
}

// produce deals values out to a topic's partitions in turn, with their positions as keys.
func produce(t *testing.T, client *kgo.Client, topic string, partitions int, values ...string) {
	t.Helper()
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Topic: topic, Partition: int32(i % partitions), Key: fmt.Append(nil, i), Value: []byte(value)}
	}
	harness.Check(t, client.ProduceSync(t.Context(), records...).FirstErr())
}

func (c cluster) producer(t *testing.T, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	return c.client(t, append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
}

// readUntil reads a topic from its start, until enough is content with what has come.
func (c cluster) readUntil(t *testing.T, topic string, isolation kgo.IsolationLevel, enough func([]*kgo.Record) bool) (records []*kgo.Record) {
	t.Helper()
	client := c.client(t, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(isolation))
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	for !enough(records) {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("reading %s, after %d records: %v", topic, len(records), err)
		}
		records = append(records, fetches.Records()...)
	}
	return records
}

func (c cluster) readCommitted(t *testing.T, topic string, count int) []*kgo.Record {
	t.Helper()
	return c.readUntil(t, topic, kgo.ReadCommitted(), func(records []*kgo.Record) bool { return len(records) >= count })
}

func (c cluster) awaitSetting(t *testing.T, topic, key, want string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("%s to have %s=%s", topic, key, want), func() error {
		described, err := c.admin.DescribeTopicConfigs(t.Context(), topic)
		if err == nil && !slices.ContainsFunc(described[0].Configs, func(c kadm.Config) bool { return c.Key == key && c.MaybeValue() == want }) {
			err = errors.Join(errors.New("it has not"), described[0].Err)
		}
		return err
	})
}

// applications is Kafka 3.9 with the file connectors and MirrorMaker.
func applications(t *testing.T) harness.Release {
	t.Helper()
	return harness.Release3.WithJars(t, "testdata/pom.xml")
}

// numberedLines are ASCII, as the file connector saves a count of characters and resumes at that byte.
func numberedLines(first, count int) (lines []string) {
	for i := range count {
		lines = append(lines, fmt.Sprint("line ", first+i))
	}
	return lines
}

func tempFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	harness.Check(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}
