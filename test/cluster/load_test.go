//go:build integration

package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// loadInterval is the time between two records for one partition.
const loadInterval = 4 * time.Millisecond

// load is an idempotent acks=all producer for each partition of a new topic.
// Each numbers its records from 0, so a record's number must be its offset.
type load struct {
	rig       *rig
	topic     string
	stop      context.CancelFunc
	producers sync.WaitGroup

	mu           sync.Mutex // guards the fields below
	acknowledged []int64
	failure      error
	longestWait  time.Duration // for an acknowledgement
}

// retryEOF is for brokers that are killed. franz-go otherwise takes
// the end of a new connection for a wrong security setting, and fails the records.
var retryEOF = kgo.AlwaysRetryEOF()

func numbered(partition int32, number int64) []byte {
	return fmt.Appendf(nil, "%d:%0250d", partition, number)
}

func startLoad(r *rig, partitions int32, options ...kgo.Opt) *load {
	r.tb.Helper()
	const topic = "ledger"
	r.createTopic(topic, partitions)
	ctx, stop := context.WithCancel(r.tb.Context())
	l := &load{rig: r, topic: topic, stop: stop, acknowledged: make([]int64, partitions)}
	r.tb.Cleanup(l.producers.Wait)
	options = append(options,
		kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.StopProducerOnDataLossDetected(),
		// Retry as the Java client does, and soon give up on a broker that is frozen.
		kgo.UnknownTopicRetries(-1), kgo.RecordDeliveryTimeout(harness.Patience),
		kgo.ProduceRequestTimeout(2*time.Second), kgo.RequestTimeoutOverhead(time.Second))
	for partition := range partitions {
		client := harness.NewClient(r.tb, harness.Addrs(r.brokers), options...)
		l.producers.Go(func() { l.produce(ctx, client, partition) })
	}
	l.awaitProgress()
	return l
}

func (l *load) produce(ctx context.Context, client *kgo.Client, partition int32) {
	ticker := time.NewTicker(loadInterval)
	defer ticker.Stop()
	test := l.rig.tb.Context()
	for number := int64(0); ctx.Err() == nil; number++ {
		sent := time.Now()
		client.Produce(test, &kgo.Record{Partition: partition, Value: numbered(partition, number)}, func(r *kgo.Record, err error) {
			l.mu.Lock()
			defer l.mu.Unlock()
			if err == nil && r.Offset != number {
				err = fmt.Errorf("acknowledged at offset %d", r.Offset)
			}
			if err != nil && l.failure == nil {
				l.failure = fmt.Errorf("record %d of partition %d: %w", number, partition, err)
			}
			l.acknowledged[partition]++
			l.longestWait = max(l.longestWait, time.Since(sent))
		})
		<-ticker.C
	}
	flush, cancel := context.WithTimeout(test, harness.Patience)
	defer cancel()
	if err := client.Flush(flush); err != nil && test.Err() == nil {
		l.rig.tb.Errorf("partition %d: records are still unacknowledged: %v", partition, err)
	}
}

func (l *load) counts() []int64 {
	l.rig.tb.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	harness.Check(l.rig.tb, l.failure)
	return slices.Clone(l.acknowledged)
}

// awaitProgress waits until every partition has acknowledged more than can have been in flight.
func (l *load) awaitProgress() {
	l.rig.tb.Helper()
	const rounds = 10
	for range rounds {
		before := l.counts()
		harness.Eventually(l.rig.tb, "every partition to take writes", func() error {
			for partition, count := range l.counts() {
				if count == before[partition] {
					return fmt.Errorf("partition %d stands at %d", partition, count)
				}
			}
			return nil
		})
	}
}

// takeLongestWait returns the slowest acknowledgement since it was last called.
func (l *load) takeLongestWait() (longest time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	longest, l.longestWait = l.longestWait, 0
	return longest
}

// finish stops the producers, and checks that no record failed, or was lost,
// repeated or reordered, and that the replicas are identical.
func (l *load) finish() {
	tb := l.rig.tb
	tb.Helper()
	l.stop()
	l.producers.Wait()
	want := l.counts()
	ends, err := l.rig.admin().ListEndOffsets(tb.Context(), l.topic)
	harness.Check(tb, err)
	for partition, end := range ends[l.topic] {
		if end.Offset != want[partition] {
			tb.Fatalf("partition %d ends at %d (%v) after %d records", partition, end.Offset, end.Err, want[partition])
		}
	}
	consumer := harness.NewClient(tb, harness.Addrs(l.rig.serving()), kgo.ConsumeTopics(l.topic))
	ctx, cancel := context.WithTimeout(tb.Context(), harness.Patience)
	defer cancel()
	for next := make([]int64, len(want)); !slices.Equal(next, want); {
		fetches := consumer.PollFetches(ctx)
		harness.Check(tb, fetches.Err())
		for r := range fetches.RecordsAll() {
			if r.Offset != next[r.Partition] || !slices.Equal(r.Value, numbered(r.Partition, r.Offset)) {
				tb.Fatalf("in place of record %d, partition %d has %s at offset %d", next[r.Partition], r.Partition, r.Value, r.Offset)
			}
			next[r.Partition]++
		}
	}
	harness.AwaitIdenticalReplicas(tb, l.rig.brokers, l.topic, len(want))
}
