//go:build interop

package apps

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

const mirroredTopic, mirroredGroup, mirroredPartitions = "orders", "billing", 3

// It runs the script and the properties of the manual's recipe.
func TestMirrorMakerCopiesKafkaToMillraceAndBack(t *testing.T) {
	const count = 300
	kafka := startKRaft(t, harness.Kafka4, 1)
	kafka.brokers[0].CreateTopic(mirroredTopic, mirroredPartitions, 1, harness.Settings{"retention.ms": "86400123"})
	for _, acl := range [][]string{
		{"--allow", "User:CN=shop, O='Example'", "--producer", "--topic", mirroredTopic, "--transactional-id", "till"},
		{"--allow", "User:billing", "--consumer", "--topic", mirroredTopic, "--group", mirroredGroup},
		{"--deny", "User:*", "--operation", "all", "--topic", "ord", "--prefixed", "--host", "192.0.2.1"},
		{"--allow", "User:admin", "--operation", "describe-configs", "--cluster"},
		{"--allow", "User:admin", "--operation", "create-tokens", "--user-principal", "User:billing"},
	} {
		harness.MillraceTool(t, append([]string{"acl", "add", "--brokers", kafka.servers}, acl...)...).Must()
	}
	aborter := kafka.producer(t, kgo.TransactionalID("till")) // which makes the clusters' offsets differ
	harness.Check(t, aborter.BeginTransaction())
	produce(t, aborter, mirroredTopic, mirroredPartitions, numberedLines(-9, 9)...)
	harness.Check(t, aborter.EndTransaction(t.Context(), kgo.TryAbort))
	produce(t, kafka.producer(t), mirroredTopic, mirroredPartitions, numberedLines(0, count)...)

	millrace := startKRaft(t, harness.Millrace, 3)
	mirror(t, kafka, millrace, count)
	kafka.brokers[0].Kill()
	mirror(t, millrace, startKRaft(t, harness.Kafka4, 3), 2*count)
}

func startKRaft(t *testing.T, program harness.Program, size int) cluster {
	t.Helper()
	k := harness.NewKRaft(t, harness.Release4, harness.Settings{
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:ANONYMOUS",
		"offsets.topic.num.partitions": "3", "offsets.topic.replication.factor": fmt.Sprint(size),
		"transaction.state.log.num.partitions": "1", "transaction.state.log.replication.factor": "1", "transaction.state.log.min.isr": "1",
		"auto.create.topics.enable": "false", "group.initial.rebalance.delay.ms": "0",
	}, slices.Repeat([]string{harness.BothRoles}, size)...)
	if program == harness.Millrace {
		k.StartMillrace()
	} else {
		k.Format()
		k.StartKafka()
	}
	c := cluster{brokers: k.Nodes, servers: strings.Join(harness.Addrs(k.Nodes), ",")}
	c.admin = kadm.NewClient(c.client(t))
	return c
}

// recipe returns the manual's code block that begins with some words, for two real clusters.
func recipe(t *testing.T, beginning string, from, to cluster) string {
	t.Helper()
	page, err := os.ReadFile("../../../docs/kraft.md")
	harness.Check(t, err)
	block := regexp.MustCompile("(?s)```\\w+\n *(" + beginning + ".*?)```").FindSubmatch(page)
	if block == nil {
		t.Fatalf("the manual has no code that begins with %q", beginning)
	}
	return strings.NewReplacer("old:9092", from.servers, "new:9092", to.servers).Replace(string(block[1]))
}

// mirror copies a cluster that has so many records, and is given as many again meanwhile.
func mirror(t *testing.T, from, to cluster, count int) {
	t.Helper()
	copyACLs(t, from, to)
	properties := tempFile(t, recipe(t, "clusters=", from, to))
	maker := harness.StartProcess(t, applications(t).Tool(t, "org.apache.kafka.connect.mirror.MirrorMaker", properties).Args...)
	defer maker.Kill()
	to.awaitSetting(t, mirroredTopic, "retention.ms", "86400123")
	to.readCommitted(t, mirroredTopic, count)
	produce(t, from.producer(t), mirroredTopic, mirroredPartitions, numberedLines(count, count)...)

	describe := func(c cluster) (lines []string) {
		seen := map[int32]int{}
		for _, r := range c.readCommitted(t, mirroredTopic, 2*count) {
			seen[r.Partition]++
			lines = append(lines, fmt.Sprintf("%d %d %d %s %s", r.Partition, seen[r.Partition], r.Timestamp.UnixMilli(), r.Key, r.Value))
		}
		return slices.Sorted(slices.Values(lines))
	}
	if got, want := describe(to), describe(from); !slices.Equal(got, want) {
		t.Errorf("the %d records that were copied differ from the %d that were written", len(got), len(want))
	}

	ends, err := from.admin.ListEndOffsets(t.Context(), mirroredTopic)
	harness.Check(t, err)
	harness.Eventually(t, "the group to commit", func() error { return from.admin.CommitAllOffsets(t.Context(), mirroredGroup, ends.Offsets()) })
	harness.Eventually(t, "the group's offsets to be translated", func() error {
		got, err := to.admin.FetchOffsets(t.Context(), mirroredGroup)
		for partition := range int32(mirroredPartitions) {
			if at := got[mirroredTopic][partition].At; at != int64(2*count/mirroredPartitions) {
				err = errors.Join(err, fmt.Errorf("partition %d is at %d", partition, at))
			}
		}
		return err
	})
}

func copyACLs(t *testing.T, from, to cluster) {
	t.Helper()
	harness.Require(t, "jq", "jq")
	path := "PATH=" + filepath.Dir(harness.MillraceBinary(t)) + string(os.PathListSeparator) + os.Getenv("PATH")
	harness.NewCommand(t, "env", path, "sh", "-c", recipe(t, "millrace acl list", from, to)).Must()
	list := func(c cluster) string {
		return harness.MillraceTool(t, "acl", "list", "--brokers", c.servers, "--json").Must()
	}
	harness.Eventually(t, "the ACLs to be the same", func() error {
		if got, want := list(to), list(from); got != want || strings.Count(got, "\n") != 11 {
			return fmt.Errorf("there are\n%s\nin place of\n%s", got, want)
		}
		return nil
	})
}
