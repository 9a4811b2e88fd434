//go:build integration && linux

package compare

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/millrace-broker/millrace/bench/load"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// disturbance is background work. It is measured from its start to its end, so that no quiet time dilutes it.
type disturbance struct {
	name string
	// settings are those of the measured topic.
	settings harness.Settings
	// prepare, given that topic, returns the work. The work fails unless it has had its effect.
	prepare func(topic string) (work func())
}

// BenchmarkDisturbance reports a paced producer's p99 alone, and beside each kind of background work.
func BenchmarkDisturbance(b *testing.B) {
	c := (&bench{b: b}).prepare(millrace, 1)
	c.brokers[0].Settings["log.retention.check.interval.ms"], c.brokers[0].Settings["log.cleaner.backoff.ms"] = "200", "50"
	defer c.start().discard()
	cold, segmentBytes := holdLog(c, 2, gib), fmt.Sprint(8*mib)
	scrubbed := load.Defaults()
	scrubbed.Topic, scrubbed.Partitions, scrubbed.Connections, scrubbed.Duration = "scrubbed", 1, 1, 0
	scrubbed.Bytes = int64(roundTime.Seconds() * logdir.DefaultScrubBytesPerSecond)
	c.target().measure(scrubbed, 0)
	disturbances := []disturbance{
		{"quiet", nil, func(string) func() { return func() { time.Sleep(*roundTime) } }},
		{"busy-core", nil, func(string) func() { return c.keepACoreBusy }},
		{"roll", harness.Settings{"segment.bytes": segmentBytes}, c.until("a roll", func(segments []string) bool { return len(segments) > 1 })},
		{"retention", harness.Settings{"segment.bytes": segmentBytes, "retention.bytes": segmentBytes}, c.until("a deletion", func(segments []string) bool {
			return len(segments) > 0 && !strings.HasSuffix(segments[0], "00000000000000000000.log")
		})},
		{"cold-read", nil, func(string) func() { return c.readCold(cold) }},
		{"compaction", nil, func(string) func() { return c.compact() }},
		{"scrub", nil, func(string) func() { return c.scrub(scrubbed) }},
	}
	disturbances = slices.DeleteFunc(disturbances, func(d disturbance) bool { return !chosen(d.name) })
	p99s := make([][]float64, len(disturbances))
	for range *rounds {
		for i, d := range disturbances {
			r := c.measureBeside(d)
			fmt.Printf("  %s: p99 %v, max %v, over %v\n", d.name, r.Reply.P99, r.Reply.Max, r.Elapsed.Round(time.Millisecond))
			p99s[i] = append(p99s[i], float64(r.Reply.P99.Microseconds()))
		}
		if chosen("compaction") {
			c.deleteTopic(keyedTopic)
		}
	}
	b.ReportMetric(0, "ns/op")
	for i, d := range disturbances {
		b.ReportMetric(median(p99s[i]), d.name+"-p99-µs")
	}
}

func (c *cluster) measureBeside(d disturbance) (r load.Result) {
	o := load.Defaults()
	o.Connections, o.Partitions, o.Rate, o.Duration, o.TopicSettings = 1, 1, 2000, harness.Patience, d.settings
	target, discard := c.newTopic(&o)
	defer discard()
	work := d.prepare(o.Topic)
	run := target.prepare(o)
	defer run.Close()
	warmMemory(c.b, 256*mib)

	ctx, stop := context.WithCancel(c.b.Context())
	defer stop()
	var producer errgroup.Group
	producer.Go(func() (err error) {
		r, err = run.Measure(ctx, nil)
		return err
	})
	work()
	stop()
	harness.Check(c.b, producer.Wait())
	return r
}

// keepACoreBusy is the control: work that shares nothing with the broker but the machine.
func (c *cluster) keepACoreBusy() {
	defer harness.StartProcess(c.b, "sh", "-c", "while :; do :; done").Kill()
	time.Sleep(*roundTime)
}

// until is for work that the producer causes. It lasts a round, and then until the topic's segments show it.
func (c *cluster) until(what string, shown func(segments []string) bool) func(topic string) func() {
	return func(topic string) func() {
		return func() {
			time.Sleep(*roundTime)
			harness.Eventually(c.b, what, func() error {
				if segments := c.segments(topic); !shown(segments) {
					return fmt.Errorf("the segments are %v", segments)
				}
				return nil
			})
		}
	}
}

func (c *cluster) segments(topic string) []string { return c.files(topic + "-*/*.log") }

// sync puts a topic on the disk.
func (c *cluster) sync(topic string) {
	for _, path := range c.segments(topic) {
		harness.Check(c.b, withFile(path, (*os.File).Sync))
	}
}

func withFile(path string, use func(*os.File) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(use(file), file.Close())
}

// readCold has the kernel forget a topic's files, and returns a consumer that reads them flat out. That is a process
// of its own, or the producer would wait for its goroutines.
func (c *cluster) readCold(o load.Options) func() {
	c.sync(o.Topic)
	for _, path := range c.segments(o.Topic) {
		harness.Check(c.b, withFile(path, func(file *os.File) error { return unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED) }))
	}
	consumer := harness.NewCommand(c.b, harness.MillraceBinary(c.b), "bench", "fetch",
		"--brokers", c.brokers[0].Addr(), "--topic", o.Topic, "--connections", "1", "--size", fmt.Sprint(o.Bytes))
	return func() {
		before := c.bytesFromDisk()
		consumer.Must()
		if read := c.bytesFromDisk() - before; read < o.Bytes/2 {
			c.b.Errorf("only %d of %d bytes came from the disk", read, o.Bytes)
		}
	}
}

// scrub returns work that has the broker check a topic at its default rate.
func (c *cluster) scrub(o load.Options) func() {
	c.sync(o.Topic)
	verify := harness.MillraceTool(c.b, "log", "verify", "--brokers", c.brokers[0].Addr(), "--topic", o.Topic)
	return func() { verify.Must() }
}

func (c *cluster) bytesFromDisk() int64 {
	proc, err := procfs.NewProc(c.brokers[0].PID())
	harness.Check(c.b, err)
	counts, err := proc.IO()
	harness.Check(c.b, err)
	return int64(counts.ReadBytes)
}

const keyedTopic = "keyed"

// compact fills a topic with 2 million keys, and returns work that has it compacted.
func (c *cluster) compact() func() {
	const records, done = 3_000_000, "compacted a log"
	broker := c.brokers[0]
	broker.CreateTopic(keyedTopic, 1, 1, harness.Settings{"segment.bytes": fmt.Sprint(64 * mib)})
	client, value := broker.Client(kgo.ProducerBatchCompression(kgo.NoCompression())), make([]byte, 100)
	produced := kgo.AbortingFirstErrPromise(client)
	for i := range records {
		client.Produce(c.b.Context(), &kgo.Record{Topic: keyedTopic, Key: fmt.Append(nil, i%2_000_000), Value: value}, produced.Promise())
	}
	harness.Check(c.b, produced.Err())
	c.sync(keyedTopic)
	runtime.GC() // of those records, while the producer is not yet timed
	before := strings.Count(broker.Log(), done)
	return func() {
		answers, err := kadm.NewClient(client).AlterTopicConfigs(c.b.Context(), []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("compact")}}, keyedTopic)
		harness.Check(c.b, err)
		harness.Check(c.b, answers[0].Err)
		harness.Eventually(c.b, "a compaction", func() error {
			if strings.Count(broker.Log(), done) == before {
				return errors.New("the log tells of none")
			}
			return nil
		})
	}
}
