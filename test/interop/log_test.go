//go:build integration

package interop

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/engine/repair"
	"github.com/millrace-broker/millrace/internal/damagetest"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// logBroker starts a lone broker with small internal topics and an eager cleaner.
func logBroker(t *testing.T, program harness.Program) *harness.Broker {
	t.Helper()
	settings := harness.Settings{
		"offsets.topic.num.partitions":         "1",
		"transaction.state.log.num.partitions": "1",
		"log.cleaner.backoff.ms":               "100",
	}
	if program == harness.Kafka {
		return harness.StartCluster(t, harness.StartZooKeeper(t), settings, harness.Kafka)[0]
	}
	return harness.StartBroker(t, program, settings)
}

// logSend produces one batch of three records to each of a topic's partitions.
func logSend(t *testing.T, client *kgo.Client, topic string, partitions int32, round int) {
	t.Helper()
	for partition := range partitions {
		for i := range 3 {
			value := fmt.Appendf(nil, "round %d record %d %s", round, i, strings.Repeat("~", 60))
			record := &kgo.Record{Topic: topic, Partition: partition, Key: fmt.Append(nil, (3*round+i)%50), Value: value}
			client.Produce(t.Context(), record, func(_ *kgo.Record, err error) {
				if err != nil {
					t.Error(err)
				}
			})
		}
	}
	harness.Check(t, client.Flush(t.Context()))
}

func logProducer(b *harness.Broker, codec kgo.CompressionCodec, options ...kgo.Opt) *kgo.Client {
	return b.Client(append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ManualFlushing(), kgo.ProducerBatchCompression(codec))...)
}

// logTransact sends a round in a transaction, of which every other is aborted.
func logTransact(t *testing.T, client *kgo.Client, topic string, partitions int32, round int) {
	t.Helper()
	harness.Check(t, client.BeginTransaction())
	logSend(t, client, topic, partitions, round)
	harness.Check(t, client.EndTransaction(t.Context(), round%2 == 0))
}

// logRecords holds the values of one partition by offset.
type logRecords map[int64]string

// logConsume reads each partition of a topic to its end.
func logConsume(t *testing.T, b *harness.Broker, topic string, isolation kgo.IsolationLevel) map[int32]logRecords {
	t.Helper()
	client := b.Client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(isolation), kgo.KeepControlRecords())
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	harness.Check(t, err)
	read := map[int32]logRecords{}
	for partition := range ends[topic] {
		read[partition] = logRecords{}
	}
	for pending := ends[topic]; len(pending) > 0; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("%v, with these still to be read: %v", err, pending)
		}
		for record := range fetches.RecordsAll() {
			if !record.Attrs.IsControl() {
				read[record.Partition][record.Offset] = string(record.Value)
			}
			if record.Offset+1 == pending[record.Partition].Offset {
				delete(pending, record.Partition)
			}
		}
	}
	return read
}

// logTool runs verify or repair, and returns the report.
func logTool(t *testing.T, wantStatus int, command string, args ...string) (report repair.Report) {
	t.Helper()
	result := harness.MillraceTool(t, append([]string{"log", command, "--json"}, args...)...).Try()
	if result.ExitCode != wantStatus {
		t.Fatalf("millrace log %s: exit status %d\n%s%s", command, result.ExitCode, result.Stdout, result.Stderr)
	}
	harness.Check(t, json.Unmarshal([]byte(result.Stdout), &report))
	return report
}

func TestLogRepairOfMillracesFiles(t *testing.T) { logRepairTable(t, harness.Millrace) }
func TestLogRepairOfKafkasFiles(t *testing.T)    { logRepairTable(t, harness.Kafka) }

// logRepairTable gives each kind of damage a partition, so that one restart serves them all.
func logRepairTable(t *testing.T, program harness.Program) {
	t.Helper()
	t.Parallel()
	const topic = "damaged"
	partitions := int32(len(damagetest.Table))
	b := logBroker(t, program)
	b.CreateTopic(topic, partitions, 1, harness.Settings{"segment.bytes": "16384", "index.interval.bytes": "1024"})
	producer := logProducer(b, kgo.NoCompression(), kgo.TransactionalID("till"))
	for round := range 3 {
		logTransact(t, producer, topic, partitions, round)
	}
	// Markers are written after a transaction has returned, and must be in the first segment.
	harness.Eventually(t, "the last markers", func() error {
		admin := kadm.NewClient(producer)
		described, err := admin.DescribeTransactions(t.Context(), "till")
		if state := described["till"].State; err == nil && state != "CompleteCommit" {
			err = fmt.Errorf("the transaction is in state %q", state)
		}
		return err
	})
	producer = logProducer(b, kgo.NoCompression())
	for round := range 200 {
		logSend(t, producer, topic, partitions, round)
	}
	before := logConsume(t, b, topic, kgo.ReadCommitted())
	if refused := harness.MillraceTool(t, "log", "repair", b.LogDir()).Try(); refused.ExitCode != 1 || !strings.Contains(refused.Stderr, "in use") {
		t.Errorf("repair beside a running broker: %+v", refused)
	}
	b.Stop()
	logTool(t, 0, "verify", b.LogDir())

	dirOf := func(i int) string { return filepath.Join(b.LogDir(), fmt.Sprint(topic, "-", i)) }
	lost := make([]damagetest.Offsets, partitions)
	for i, damage := range damagetest.Table {
		lost[i] = damage.Apply(t, dirOf(i))
	}
	found := map[string]repair.Finding{}
	for _, f := range logTool(t, 1, "verify", b.LogDir()).Findings {
		found[filepath.Dir(f.File)] = f
	}
	for i, damage := range damagetest.Table {
		f, ok := found[dirOf(i)]
		if !ok || f.Damage == damage.Benign || f.Lost != (lost[i].End > 0) || (f.Lost && *f.Offsets != repair.Span{First: lost[i].First, Last: lost[i].End - 1}) {
			t.Errorf("%s, losing %v: verify reports %+v at %v", damage.Name, lost[i], f, f.Offsets)
		}
	}
	logTool(t, 0, "repair", "--accept-loss", b.LogDir())
	logTool(t, 0, "verify", b.LogDir())
	logDumpLogSegments(t, b.LogDir())

	b.Start()
	b.AwaitTopics(topic)
	// The same producer goes on, so its sequence numbers must have survived too.
	logSend(t, producer, topic, partitions, 200)
	after := logConsume(t, b, topic, kgo.ReadCommitted())
	for i, damage := range damagetest.Table {
		want, end := before[int32(i)], int64(0)
		for offset := range want {
			end = max(end, offset+1)
		}
		maps.DeleteFunc(want, func(offset int64, _ string) bool { return lost[i].Has(offset) })
		got := after[int32(i)]
		total := len(got)
		maps.DeleteFunc(got, func(offset int64, _ string) bool { return offset >= end })
		if !maps.Equal(got, want) || total != len(want)+3 {
			t.Errorf("%s: a consumer reads %d old records and %d new, want %d and 3", damage.Name, len(got), total-len(got), len(want))
		}
	}
	b.Stop()
	logTool(t, 0, "verify", b.LogDir())
}
