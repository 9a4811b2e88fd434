//go:build integration

package interop

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// logVariety fills a topic of one partition for each kind of data, and returns
// what a consumer reads from each.
func logVariety(t *testing.T, b *harness.Broker) map[string]logRecords {
	t.Helper()
	codecs := map[string]kgo.CompressionCodec{
		"plain": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(),
		"zstd": kgo.ZstdCompression(), "compacted": kgo.SnappyCompression(), "transactional": kgo.NoCompression(),
	}
	admin := kadm.NewClient(b.Client())
	for topic, codec := range codecs {
		settings := harness.Settings{"segment.bytes": "4096", "index.interval.bytes": "512"}
		if topic == "compacted" {
			settings["cleanup.policy"], settings["min.cleanable.dirty.ratio"] = "compact", "0"
		}
		b.CreateTopic(topic, 1, 1, settings)
		plain, transactional := logProducer(b, codec), logProducer(b, codec, kgo.TransactionalID(topic))
		for round := range 80 {
			if round%7 == 0 && (topic == "compacted" || topic == "transactional") {
				logTransact(t, transactional, topic, 1, round)
			}
			logSend(t, plain, topic, 1, round)
		}
	}
	var offsets kadm.Offsets
	offsets.AddOffset("plain", 0, 70, -1)
	harness.Check(t, admin.CommitAllOffsets(t.Context(), "readers", offsets))
	harness.Eventually(t, "compaction to catch up", func() error {
		segments, _ := filepath.Glob(filepath.Join(b.LogDir(), "compacted-0", "*.log"))
		active := strings.TrimLeft(strings.TrimSuffix(filepath.Base(segments[len(segments)-1]), ".log"), "0")
		if checkpoint, _ := os.ReadFile(filepath.Join(b.LogDir(), "cleaner-offset-checkpoint")); !strings.Contains(string(checkpoint), "compacted 0 "+active+"\n") {
			return fmt.Errorf("the active segment starts at %s, and the cleaner is at %q", active, checkpoint)
		}
		return nil
	})
	read := map[string]logRecords{}
	for topic := range codecs {
		read[topic] = logConsume(t, b, topic, kgo.ReadUncommitted())[0]
	}
	if len(read["compacted"]) >= len(read["plain"]) {
		t.Fatal("compaction removed nothing")
	}
	return read
}

func TestLogDirectoryOfAKilledKafkaOpensWhole(t *testing.T) {
	t.Parallel()
	b := logBroker(t, harness.Kafka)
	want := logVariety(t, b)
	unfinished := logProducer(b, kgo.NoCompression(), kgo.TransactionalID("unfinished"))
	b.CreateTopic("unfinished", 1, 1, nil)
	harness.Check(t, unfinished.BeginTransaction())
	logSend(t, unfinished, "unfinished", 1, 0)
	b.Kill()

	if report := logTool(t, 0, "verify", b.LogDir()); len(report.Findings) > 0 || report.Partitions != len(want)+3 {
		t.Errorf("%+v", report)
	}
	dump := harness.MillraceTool(t, "log", "dump", "--records", b.LogDir()).Must()
	for _, text := range []string{`key={"group":"readers","topic":"plain","partition":0} value={"offset":70,`, `"state":"CompleteAbort"`, "marker=commit"} {
		if !strings.Contains(dump, text) {
			t.Errorf("the dump lacks %s", text)
		}
	}

	e, err := engine.Open(t.Context(), engine.Options{Dirs: []string{b.LogDir()}})
	harness.Check(t, err)
	for topic, records := range want {
		log, err := e.Log(kafka.Partition{Topic: topic})
		harness.Check(t, err)
		got, aborted := logReadAll(t, log)
		if !maps.Equal(got, records) || (topic == "transactional" && aborted != 6) {
			t.Errorf("%s: the engine has %d records and %d aborted transactions; Kafka served %d records", topic, len(got), aborted, len(records))
		}
	}
	log, err := e.Log(kafka.Partition{Topic: "unfinished"})
	if harness.Check(t, err); log.Bounds() != (engine.Bounds{HighWatermark: 3, End: 3}) {
		t.Errorf("the open transaction is not held back: %+v", log.Bounds())
	}
	harness.Check(t, e.Close())
	logTool(t, 0, "verify", b.LogDir())
}

// logReadAll returns every record of a log, and how many aborted transactions it knows of.
func logReadAll(t *testing.T, log *engine.Log) (records logRecords, aborted int) {
	t.Helper()
	records = logRecords{}
	aborts := map[engine.AbortedTxn]bool{}
	for offset := log.Bounds().Start; offset < log.Bounds().End; {
		var r engine.Range
		harness.Check(t, log.Read(offset, engine.ReadOptions{MaxBytes: 1, AtLeastOne: true, Isolation: engine.ReadCommitted}, &r))
		data := make([]byte, r.Len())
		_, err := r.ReadAt(data, 0)
		harness.Check(t, err)
		for _, txn := range r.Aborted {
			aborts[txn] = true
		}
		r.Release()
		b, _, err := batch.Next(data)
		harness.Check(t, err)
		for record, err := range b.Records(1 << 20) {
			if harness.Check(t, err); !b.IsControl() {
				records[record.Offset] = string(record.Value)
			}
		}
		offset = b.LastOffset() + 1
	}
	return records, len(aborts)
}

func TestLogFilesPassKafkasDumpLogSegments(t *testing.T) {
	t.Parallel()
	b := logBroker(t, harness.Millrace)
	logVariety(t, b)
	b.Kill()
	logTool(t, 0, "verify", b.LogDir())
	b.Start()
	b.Stop()
	logTool(t, 0, "verify", b.LogDir())
	logDumpLogSegments(t, b.LogDir())
	logKafkaDump(t, b.LogDir(), "--index-sanity-check", "*/*index")
	logKafkaDump(t, b.LogDir(), "--deep-iteration", "[^c]*/*.log") // It takes compaction's gaps for faults.
	logKafkaDump(t, b.LogDir(), "--offsets-decoder", "__consumer_offsets-*/*.log")
	logKafkaDump(t, b.LogDir(), "--transaction-log-decoder", "__transaction_state-*/*.log")
}

// logDumpLogSegments has Kafka's tool read every file, and hold the indexes against the batches.
func logDumpLogSegments(t *testing.T, logDir string) {
	t.Helper()
	logKafkaDump(t, logDir, "--verify-index-only", "*/*.log", "*/*index", "*/*.snapshot")
}

// logKafkaDump fails on any complaint, since the tool's exit status is 0 whatever it finds.
func logKafkaDump(t *testing.T, logDir, flag string, patterns ...string) {
	t.Helper()
	var files []string // relative, as hundreds must fit in one argument
	for _, pattern := range patterns {
		matches, err := fs.Glob(os.DirFS(logDir), pattern)
		if harness.Check(t, err); len(matches) == 0 {
			t.Fatalf("%s has no %s", logDir, pattern)
		}
		files = append(files, matches...)
	}
	tool := harness.KafkaTool(t, harness.DumpLogSegments, flag, "--files", strings.Join(files, ","))
	tool.Dir = logDir
	result := tool.Try()
	if result.ExitCode != 0 || result.Stderr != "" || strings.Count(result.Stdout, "Dumping ") != len(files) {
		t.Errorf("DumpLogSegments %s: exit status %d\n%.2000s", flag, result.ExitCode, result.Stderr)
	}
	for line := range strings.Lines(result.Stdout) {
		if strings.Contains(line, "isvalid: false") || strings.Contains(line, "invalid bytes") {
			t.Errorf("DumpLogSegments %s: %s", flag, line)
		}
	}
}
