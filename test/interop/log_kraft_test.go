//go:build integration

package interop

import (
	"errors"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

func TestLogToolsReadKafka4sDirectory(t *testing.T) {
	t.Parallel()
	const topic = "orders"
	b := harness.NewKRaftCluster(t, 1, harness.Settings{
		"offsets.topic.num.partitions":                    "1",
		"transaction.state.log.num.partitions":            "1",
		"transaction.state.log.replication.factor":        "1",
		"transaction.state.log.min.isr":                   "1",
		"group.initial.rebalance.delay.ms":                "0",
		"metadata.log.max.record.bytes.between.snapshots": "1024",
	})[0]
	b.Start()
	b.CreateTopic(topic, 1, 1, harness.Settings{"segment.ms": "1", "index.interval.bytes": "128"})
	plain, transactional := logProducer(b, kgo.ZstdCompression()), logProducer(b, kgo.NoCompression(), kgo.TransactionalID("till"))
	for round := range 4 {
		logTransact(t, transactional, topic, 1, round)
		logSend(t, plain, topic, 1, round)
	}
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, 7, -1)
	harness.Check(t, kadm.NewClient(plain).CommitAllOffsets(t.Context(), "readers", offsets))
	harness.Release4.Tool(t, harness.ConsoleConsumer, "--bootstrap-server", b.Addr(), "--topic", topic, "--from-beginning",
		"--group", "newer", "--command-property", "group.protocol=consumer", "--max-messages", "1").Must()
	harness.Eventually(t, "a snapshot of the metadata log", func() error {
		if found, _ := filepath.Glob(filepath.Join(b.LogDir(), "__cluster_metadata-0", "*[1-9]*-*.checkpoint")); len(found) == 0 {
			return errors.New("there is none")
		}
		return nil
	})

	check := func(after string) {
		// The topic's partition, the two internal ones, and the metadata log.
		if report := logTool(t, 0, "verify", b.LogDir()); len(report.Findings) > 0 || report.Partitions != 4 {
			t.Errorf("after %s: %+v", after, report)
		}
		dump := harness.MillraceTool(t, "log", "dump", "--records", b.LogDir()).Must()
		for _, text := range []string{
			`key={"group":"readers","topic":"orders","partition":0} value={"offset":7,`, `key={"group":"newer","topic":"orders","partition":0}`,
			`"state":"CompleteAbort"`, "marker=commit", "marker=abort", "__cluster_metadata-0",
		} {
			if !strings.Contains(dump, text) {
				t.Errorf("after %s the dump lacks %s", after, text)
			}
		}
		if records := len(regexp.MustCompile(`round \d record \d ~`).FindAllString(dump, -1)); records != 24 {
			t.Errorf("after %s the dump has %d of the topic's 24 records", after, records)
		}
	}
	b.Kill()
	check("kill -9")
	b.Start()
	b.AwaitTopics(topic)
	b.Stop()
	check("a clean stop")
}
