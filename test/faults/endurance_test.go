//go:build integration && soak && linux

package faults

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

var loadTime = flag.Duration("load", 20*time.Minute, "how long the steady load lasts")

// TestALongLoadLeaksNothing compares each broker's second quarter of the run with its last.
func TestALongLoadLeaksNothing(t *testing.T) {
	t.Parallel()
	const samples = 200
	settings := maps.Clone(hurried)
	maps.Copy(settings, harness.Settings{"zookeeper.session.timeout.ms": "18000", "log.segment.bytes": "262144", "offsets.topic.num.partitions": "3"})
	brokers := harness.StartCluster(t, harness.StartZooKeeper(t), settings, harness.Millrace, harness.Millrace, harness.Millrace)
	brokers[0].CreateTopic(expiring, partitionCount, brokerCount, harness.Settings{"retention.bytes": "1048576"})
	brokers[0].CreateTopic(compacted, partitionCount, brokerCount, harness.Settings{"cleanup.policy": "compact"})

	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	var read atomic.Int64
	clients.Go(func() {
		for life := 0; ctx.Err() == nil; life++ {
			if err := passThrough(ctx, harness.Addrs(brokers), life, &read); err != nil && ctx.Err() == nil {
				t.Error(err)
				return
			}
		}
	})
	usage := make([][]harness.Usage, len(brokers))
	for range samples {
		time.Sleep(*loadTime / samples)
		for i, b := range brokers {
			usage[i] = append(usage[i], b.Usage())
		}
	}
	stop()
	clients.Wait()

	starts, err := kadm.NewClient(brokers[0].Client()).ListStartOffsets(t.Context(), expiring)
	harness.Check(t, err)
	t.Logf("%d records passed through", read.Load())
	if read.Load() == 0 || starts[expiring][0].Offset <= 0 {
		t.Errorf("the load never made retention work: %v", starts)
	}
	for i := range brokers {
		requireFlat(t, i+1, usage[i][samples/4:samples/2], usage[i][3*samples/4:])
	}
}

// passThrough is the life of one client, which writes 1 MB a second and reads it back in a group.
func passThrough(ctx context.Context, seeds []string, life int, read *atomic.Int64) error {
	const rounds, recordsPerRound, keys = 200, 50, 1000
	client, err := kgo.NewClient(kgo.SeedBrokers(seeds...), kgo.ClientID(fmt.Sprint("life-", life)), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ConsumerGroup("steady"), kgo.ConsumeTopics(expiring, compacted), kgo.AutoCommitInterval(time.Second))
	if err != nil {
		return err
	}
	defer client.Close()
	value := []byte(strings.Repeat("v", 1000))
	for round := range rounds {
		pace := time.After(50 * time.Millisecond)
		var records []*kgo.Record
		for i := range recordsPerRound {
			key := fmt.Append(nil, (round*recordsPerRound+i)%keys)
			records = append(records, &kgo.Record{Topic: []string{expiring, compacted}[i%2], Key: key, Value: value})
		}
		if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return err
		}
		<-pace
		wait, cancel := context.WithTimeout(ctx, time.Millisecond)
		read.Add(int64(client.PollFetches(wait).NumRecords()))
		cancel()
	}
	return nil
}

func requireFlat(t *testing.T, broker int, early, late []harness.Usage) {
	t.Helper()
	const allowedGrowth = 1.2
	for name, of := range map[string]func(harness.Usage) int{
		"resident KiB": func(u harness.Usage) int { return u.Resident >> 10 },
		"heap KiB":     func(u harness.Usage) int { return u.Anonymous >> 10 },
		"descriptors":  func(u harness.Usage) int { return u.Descriptors },
		"mappings":     func(u harness.Usage) int { return u.Mappings },
	} {
		median := func(samples []harness.Usage) int {
			return of(slices.SortedFunc(slices.Values(samples), func(a, b harness.Usage) int { return of(a) - of(b) })[len(samples)/2])
		}
		t.Logf("broker %d, %s: %d, then %d", broker, name, median(early), median(late))
		if float64(median(late)) > allowedGrowth*float64(median(early)) {
			t.Errorf("broker %d: %s grew", broker, name)
		}
	}
}
