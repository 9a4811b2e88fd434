//go:build integration

package cluster

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

const (
	quotaRate   = 5_000_000
	quotaPeriod = 30 * time.Second
	recordBytes = 100_000
)

// reportRate fails a rate that is more than a tenth off the quota.
func reportRate(b *testing.B, unit string, bytes int, took time.Duration) {
	b.Helper()
	rate := float64(bytes) / took.Seconds()
	if b.ReportMetric(rate/1e6, unit); math.Abs(rate/quotaRate-1) > 0.1 {
		b.Errorf("%s is %.2f", unit, rate/1e6)
	}
}

// writeUntil produces without rest, and returns the bytes that were acknowledged when ctx ended or limit was reached.
func writeUntil(ctx context.Context, b *testing.B, broker *harness.Broker, name string, limit int) (bytes int) {
	b.Helper()
	client := broker.Client(kgo.ClientID(name), kgo.DefaultProduceTopic(name), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0))
	defer client.Close()
	for value := make([]byte, recordBytes); bytes < limit; bytes += recordBytes {
		if err := client.ProduceSync(ctx, kgo.SliceRecord(value)).FirstErr(); err != nil {
			if ctx.Err() == nil {
				b.Error(err)
			}
			break
		}
	}
	return bytes
}

// BenchmarkClientQuota runs a producer and a consumer under 5 MB/s each, beside a producer without a quota.
func BenchmarkClientQuota(b *testing.B) {
	broker := harness.StartBroker(b, harness.Millrace, harness.Settings{
		"broker.id": "1", "log.retention.check.interval.ms": "500", "log.segment.delete.delay.ms": "0",
	})
	broker.CreateTopic("limited", 1, 1, nil)
	broker.CreateTopic("backlog", 1, 1, nil)
	broker.CreateTopic("free", 1, 1, harness.Settings{"segment.bytes": "67108864", "retention.bytes": "1"})
	writeUntil(b.Context(), b, broker, "backlog", 2*quotaRate*int(quotaPeriod.Seconds()))
	harness.KafkaTool(b, harness.ConfigCommand, "--bootstrap-server", broker.Addr(), "--alter", "--client", "limited",
		"--add-config", fmt.Sprintf("producer_byte_rate=%d,consumer_byte_rate=%[1]d", quotaRate)).Must()
	for b.Loop() {
		ctx, cancel := context.WithTimeout(b.Context(), quotaPeriod)
		var produced, consumed, free int
		var clients sync.WaitGroup
		clients.Go(func() { produced = writeUntil(ctx, b, broker, "limited", math.MaxInt) })
		clients.Go(func() { free = writeUntil(ctx, b, broker, "free", math.MaxInt) })
		consumer := broker.Client(kgo.ClientID("limited"), kgo.ConsumeTopics("backlog"))
		for ctx.Err() == nil {
			consumed += consumer.PollFetches(ctx).NumRecords() * recordBytes
		}
		clients.Wait()
		cancel()
		reportRate(b, "produced-MB/s", produced, quotaPeriod)
		reportRate(b, "consumed-MB/s", consumed, quotaPeriod)
		b.ReportMetric(float64(free)/1e6/quotaPeriod.Seconds(), "unthrottled-MB/s")
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkThrottledReassignment adds a replica with Kafka's tool and --throttle, and then with
// the rate set on one side alone. It needs -benchtime 1x.
func BenchmarkThrottledReassignment(b *testing.B) {
	const topic = "moved"
	size := quotaRate * int(quotaPeriod.Seconds())
	for _, side := range []string{"both", "leader", "follower"} {
		b.Run(side, func(b *testing.B) {
			r := startRig(b, harness.StartZooKeeper(b), nil, harness.Millrace, harness.Millrace)
			admin := r.admin()
			r.controller().CreateTopic(topic, 1, 1, nil)
			view, err := r.view(r.controller(), topic)
			harness.Check(b, err)
			from := view.Topics[0].Partitions[0].Replicas[0]
			to := 3 - from
			writeUntil(b.Context(), b, r.broker(from), topic, size)
			for b.Loop() {
				r.startThrottledCopy(admin, topic, side, from, to)
				first, began := r.awaitCopied(r.broker(to), topic, 1)
				last, ended := r.awaitCopied(r.broker(to), topic, size)
				reportRate(b, "copied-MB/s", last-first, ended.Sub(began))
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

func (r *rig) startThrottledCopy(admin *kadm.Client, topic, side string, from, to int32) {
	if side == "both" {
		plan := filepath.Join(r.tb.TempDir(), "plan.json")
		text := fmt.Appendf(nil, `{"version":1,"partitions":[{"topic":%q,"partition":0,"replicas":[%d,%d]}]}`, topic, from, to)
		harness.Check(r.tb, os.WriteFile(plan, text, 0o600))
		harness.KafkaTool(r.tb, harness.ReassignPartitionsCommand, "--bootstrap-server", r.broker(1).Addr(),
			"--reassignment-json-file", plan, "--execute", "--throttle", fmt.Sprint(quotaRate)).Must()
		return
	}
	set := func(key, value string) []kadm.AlterConfig {
		return []kadm.AlterConfig{{Op: kadm.SetConfig, Name: side + ".replication.throttled." + key, Value: &value}}
	}
	_, err := admin.AlterTopicConfigs(r.tb.Context(), set("replicas", "*"), topic)
	harness.Check(r.tb, err)
	_, err = admin.AlterBrokerConfigs(r.tb.Context(), set("rate", fmt.Sprint(quotaRate)), from, to)
	harness.Check(r.tb, err)
	_, err = admin.AlterPartitionAssignments(r.tb.Context(), kadm.AlterPartitionAssignmentsReq{topic: {0: {from, to}}})
	harness.Check(r.tb, err)
}

// awaitCopied polls the size of the broker's replica at an even pace.
func (r *rig) awaitCopied(b *harness.Broker, topic string, least int) (bytes int, at time.Time) {
	link := b.Client().SeedBrokers()[0]
	for deadline := time.Now().Add(3 * quotaPeriod); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		resp, err := kmsg.NewPtrDescribeLogDirsRequest().RequestWith(r.tb.Context(), link)
		harness.Check(r.tb, err)
		for _, t := range resp.Dirs[0].Topics {
			if size := int(t.Partitions[0].Size); t.Topic == topic && size >= least {
				return size, time.Now()
			}
		}
	}
	r.tb.Fatalf("%d bytes were not copied in time", least)
	return 0, at
}
