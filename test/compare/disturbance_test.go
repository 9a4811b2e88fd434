//go:build integration && linux

package compare

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"

	"github.com/millrace-broker/millrace/internal/load"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// BenchmarkDisturbance reports a paced producer's p99 alone, and beside each kind of background work.
func BenchmarkDisturbance(b *testing.B) {
	c := (&bench{b: b}).prepare(millrace, 1)
	for _, interval := range []string{"log.retention.check.interval.ms", "log.cleaner.backoff.ms", "log.initial.task.delay.ms"} {
		c.brokers[0].Settings[interval] = "200"
	}
	defer c.start().discard()
	cold := holdLog(c, 2, gib)
	disturbances := []struct {
		name     string
		settings map[string]string
		// prepare returns work that goes on until its context ends.
		prepare func() func(context.Context) error
	}{
		{name: "quiet"},
		{name: "roll", settings: map[string]string{"segment.bytes": fmt.Sprint(8 * mib)}},
		{name: "retention", settings: map[string]string{"segment.bytes": fmt.Sprint(8 * mib), "retention.bytes": fmt.Sprint(16 * mib)}},
		{name: "cold-read", prepare: func() func(context.Context) error { return c.readCold(cold) }},
		{name: "compaction", prepare: c.compact},
	}
	p99s := make([][]float64, len(disturbances))
	for range *rounds {
		for i, d := range disturbances {
			o := load.Defaults()
			o.Connections, o.Partitions, o.Rate, o.Duration, o.TopicSettings = 1, 1, 2000, *roundTime, d.settings
			target, discard := c.newTopic(&o)
			ctx, stop := context.WithCancel(b.Context())
			var background sync.WaitGroup
			if d.prepare != nil {
				work := d.prepare()
				background.Go(func() {
					if err := work(ctx); err != nil {
						b.Error(err)
					}
				})
			}
			p99s[i] = append(p99s[i], float64(target.measure(o, 128*mib).Reply.P99.Microseconds()))
			stop()
			background.Wait()
			discard()
		}
	}
	b.ReportMetric(0, "ns/op")
	for i, d := range disturbances {
		b.ReportMetric(median(p99s[i]), d.name+"-p99-µs")
	}
}

// readCold has the kernel forget a topic's files, and returns a consumer that reads them flat out.
func (c *cluster) readCold(o load.Options) func(context.Context) error {
	for _, path := range c.files(o.Topic + "-*/*.log") {
		harness.Check(c.b, withFile(path, func(file *os.File) error {
			return errors.Join(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
		}))
	}
	o.Brokers = harness.Addrs(c.brokers)
	run, err := load.Prepare(c.b.Context(), o)
	harness.Check(c.b, err)
	return func(ctx context.Context) error {
		defer run.Close()
		_, err := run.Measure(ctx, nil)
		return err
	}
}

func withFile(path string, use func(*os.File) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(use(file), file.Close())
}

// compact fills a topic with 2 million keys, and returns work that has it compacted and then deleted.
func (c *cluster) compact() func(context.Context) error {
	const topic, records = "keyed", 3_000_000
	c.brokers[0].CreateTopic(topic, 1, 1, harness.Settings{"segment.bytes": fmt.Sprint(64 * mib)})
	client, value := c.brokers[0].Client(kgo.ProducerBatchCompression(kgo.NoCompression())), make([]byte, 100)
	for i := range records {
		client.Produce(c.b.Context(), &kgo.Record{Topic: topic, Key: fmt.Append(nil, i%2_000_000), Value: value}, nil)
	}
	harness.Check(c.b, client.Flush(c.b.Context()))
	return func(ctx context.Context) error {
		admin := kadm.NewClient(client)
		_, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("compact")}}, topic)
		<-ctx.Done()
		_, deleteErr := admin.DeleteTopic(c.b.Context(), topic)
		return errors.Join(err, deleteErr)
	}
}
