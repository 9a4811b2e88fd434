//go:build integration

package interop

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// corpus is a text file and its content.
type corpus struct {
	path  string
	text  []byte
	lines int
}

// newCorpus writes lines of many shapes and lengths. None is empty or holds a
// carriage return, because the console clients would not send those unchanged.
func newCorpus(t *testing.T, lines int) corpus {
	t.Helper()
	words := strings.Fields(`mill race wheel sluice grain flour weir água größe 水車 мельница 🌾 "quoted" back\slash %d`)
	rng := rand.New(rand.NewPCG(1, 2))
	word := func() string { return words[rng.IntN(len(words))] }
	var text []byte
	for i := range lines {
		switch kind := rng.IntN(100_000); {
		case kind == 0: // larger than the clients' default batch
			text = append(text, strings.Repeat(word(), 5000+rng.IntN(20_000))...)
		case kind < 30_000:
			text = fmt.Appendf(text, `{"id":%d,"item":%q,"price":%.2f}`, i, word(), 100*rng.Float64())
		case kind < 60_000:
			text = fmt.Appendf(text, "%d\tGET /%s/%x\t%d", i, word(), rng.Uint32(), 200+rng.IntN(4))
		case kind < 90_000:
			for range 1 + rng.IntN(12) {
				text = append(append(text, ' '), word()...)
			}
		default:
			text = strconv.AppendInt(text, rng.Int64N(1000), 36)
		}
		text = append(text, '\n')
	}
	c := corpus{path: filepath.Join(t.TempDir(), "lines.txt"), text: text, lines: lines}
	harness.Check(t, os.WriteFile(c.path, text, 0o644))
	return c
}

func (c corpus) compare(t *testing.T, got []byte) {
	t.Helper()
	if bytes.Equal(got, c.text) {
		return
	}
	same := 0
	for same < min(len(got), len(c.text)) && got[same] == c.text[same] {
		same++
	}
	t.Errorf("read %d bytes of %d; line %d goes on with %.60q, want %.60q",
		len(got), len(c.text), 1+bytes.Count(got[:same], []byte("\n")), got[same:], c.text[same:])
}

// lineClient sends a file a line to a record, and reads such records back.
type lineClient interface {
	send(t *testing.T, addr, topic string, codec batch.Codec, c corpus)
	read(t *testing.T, addr, topic string, lines int) []byte
}

type kcatClient struct{}

func (kcatClient) send(t *testing.T, addr, topic string, codec batch.Codec, c corpus) {
	t.Helper()
	harness.Kcat(t, "-P", "-b", addr, "-t", topic, "-p", "0", "-X", "compression.codec="+codecName(codec), "-l", c.path).Must()
}

func (kcatClient) read(t *testing.T, addr, topic string, _ int) []byte {
	t.Helper()
	// It reads to the end, so it would show surplus records too. With the
	// default queue it would pause for a second at a time.
	return []byte(harness.Kcat(t, "-C", "-b", addr, "-t", topic, "-p", "0", "-o", "beginning", "-e", "-q",
		"-X", "check.crcs=true", "-X", "queued.min.messages=10000000", "-X", "queued.max.messages.kbytes=1000000").Must())
}

type javaClient struct{}

func (javaClient) send(t *testing.T, addr, topic string, codec batch.Codec, c corpus) {
	t.Helper()
	producer := harness.KafkaTool(t, harness.ConsoleProducer, "--bootstrap-server", addr, "--topic", topic,
		"--compression-codec", codecName(codec), "--request-timeout-ms", "30000")
	producer.Stdin = bytes.NewReader(c.text)
	// Its exit status is 0 even when it has dropped records.
	if result := producer.Try(); result.ExitCode != 0 || strings.Contains(result.Stderr, "ERROR") {
		t.Fatalf("exit status %d\n%.2000s", result.ExitCode, result.Stderr)
	}
}

func (javaClient) read(t *testing.T, addr, topic string, lines int) []byte {
	t.Helper()
	// It flushes each line, which is much quicker into a file than into a pipe.
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	harness.Check(t, err)
	consumer := harness.KafkaTool(t, harness.ConsoleConsumer, "--bootstrap-server", addr, "--topic", topic,
		"--partition", "0", "--offset", "earliest", "--max-messages", strconv.Itoa(lines))
	consumer.Stdout = output
	consumer.Must()
	harness.Check(t, output.Close())
	text, err := os.ReadFile(output.Name())
	harness.Check(t, err)
	return text
}

type franzClient struct{}

func (franzClient) send(t *testing.T, addr, topic string, codec batch.Codec, c corpus) {
	t.Helper()
	compression := map[batch.Codec]kgo.CompressionCodec{
		batch.None: kgo.NoCompression(), batch.Gzip: kgo.GzipCompression(), batch.Snappy: kgo.SnappyCompression(),
		batch.LZ4: kgo.Lz4Compression(), batch.Zstd: kgo.ZstdCompression(),
	}
	client := harness.NewClient(t, []string{addr}, kgo.DefaultProduceTopic(topic),
		kgo.ProducerBatchCompression(compression[codec]), kgo.RecordDeliveryTimeout(harness.Patience))
	sent := kgo.AbortingFirstErrPromise(client)
	for line := range bytes.Lines(c.text) {
		client.Produce(t.Context(), kgo.SliceRecord(line[:len(line)-1]), sent.Promise())
	}
	harness.Check(t, sent.Err())
}

func (franzClient) read(t *testing.T, addr, topic string, lines int) (text []byte) {
	t.Helper()
	consumeAll(t, addr, topic, int64(lines), func(r *kgo.Record) { text = append(append(text, r.Value...), '\n') })
	return text
}

// codecName spells a codec as the clients' settings do.
func codecName(codec batch.Codec) string {
	return [...]string{batch.None: "none", batch.Gzip: "gzip", batch.Snappy: "snappy", batch.LZ4: "lz4", batch.Zstd: "zstd"}[codec]
}

func checkStoredCodec(t *testing.T, logDir, topic string, codec batch.Codec, lines int) {
	t.Helper()
	records := make(map[batch.Codec]int)
	total := 0
	storedBatches(t, logDir, topic, func(b batch.Batch) {
		records[b.Codec()] += int(b.Count())
		total += int(b.Count())
	})
	// A client leaves the odd small batch alone, if compressing would not shrink it.
	if total != lines || records[codec] < lines*99/100 || codec != batch.None && records[codec]+records[batch.None] != lines {
		t.Errorf("records stored, by codec: %v; want %d in %v", records, lines, codec)
	}
}

func TestClientsReadBackAMillionLinesUnderEachCodec(t *testing.T) {
	c := newCorpus(t, 1_000_000)
	codecs := []batch.Codec{batch.None, batch.Gzip, batch.Snappy, batch.LZ4, batch.Zstd}
	for name, client := range map[string]lineClient{"kcat": kcatClient{}, "franz-go": franzClient{}, "java": javaClient{}} {
		t.Run(name, func(t *testing.T) {
			broker := harness.StartBroker(t, harness.Millrace, harness.Settings{"log.segment.bytes": "8388608"})
			var topics []string
			for _, codec := range codecs {
				topics = append(topics, codecName(codec))
				broker.CreateTopic(codecName(codec), 1, 1, nil)
			}
			eachInParallel(t, "as sent", codecs, func(t *testing.T, topic string, codec batch.Codec) {
				t.Helper()
				client.send(t, broker.Addr(), topic, codec, c)
				c.compare(t, client.read(t, broker.Addr(), topic, c.lines))
				checkStoredCodec(t, broker.LogDir(), topic, codec, c.lines)
			})
			broker.Kill()
			broker.Start()
			broker.AwaitTopics(topics...)
			eachInParallel(t, "after kill -9", codecs, func(t *testing.T, topic string, _ batch.Codec) {
				t.Helper()
				c.compare(t, client.read(t, broker.Addr(), topic, c.lines))
			})
		})
	}
}

// eachInParallel returns once check has ended for each codec and its topic.
func eachInParallel(t *testing.T, stage string, codecs []batch.Codec, check func(*testing.T, string, batch.Codec)) {
	t.Helper()
	t.Run(stage, func(t *testing.T) {
		for _, codec := range codecs {
			t.Run(codecName(codec), func(t *testing.T) {
				t.Parallel()
				check(t, codecName(codec), codec)
			})
		}
	})
}
