package node

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// jobLedger is what a group's members have seen, by the value of each record.
type jobLedger struct {
	mu       sync.Mutex
	accepted map[string]bool
	returned []string // delivered after the broker had confirmed their acceptance
	settled  map[string]bool
}

// work releases the first delivery of every seventh record, and accepts the others.
func (l *jobLedger) work(ctx context.Context, c testCluster, running *sync.WaitGroup, options ...kgo.Opt) {
	failed := false
	client := c.client(append(options, kgo.ShareGroup(queueGroup), kgo.ConsumeTopics("jobs"), kgo.ShareMaxRecords(50),
		kgo.ShareAckCallback(func(_ *kgo.Client, results kgo.ShareAckResults) {
			l.mu.Lock()
			defer l.mu.Unlock()
			failed = failed || slices.ContainsFunc(results, func(r kgo.ShareAckResult) bool { return r.Err != nil })
		}))...)
	running.Go(func() {
		for ctx.Err() == nil {
			accepted := l.take(client.PollFetches(ctx).Records())
			err := client.FlushAcks(ctx)
			l.mu.Lock()
			for _, value := range accepted {
				l.accepted[value] = true
				l.settled[value] = l.settled[value] || err == nil && !failed
			}
			failed = false
			l.mu.Unlock()
		}
	})
}

func (l *jobLedger) take(records []*kgo.Record) (accepted []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range records {
		if l.settled[string(r.Value)] {
			l.returned = append(l.returned, string(r.Value))
		}
		if r.Offset%7 == 0 && r.DeliveryCount() == 1 {
			r.Ack(kgo.AckRelease)
		} else {
			r.Ack(kgo.AckAccept)
			accepted = append(accepted, string(r.Value))
		}
	}
	return accepted
}

func TestShareConsumersGetEveryRecordThroughABrokersCrash(t *testing.T) {
	c := startCluster(t, 3, queueSettings(3, append(slices.Clone(quickFollowers),
		"share.coordinator.state.topic.num.partitions=3", "group.share.assignment.interval.ms=0",
		"group.share.min.heartbeat.interval.ms=100", "group.share.heartbeat.interval.ms=100",
		"group.share.min.record.lock.duration.ms=1000", "group.share.record.lock.duration.ms=3000", "group.share.delivery.count.limit=10")...)...)
	c.createTopic("jobs", 3, 3)
	mustEdit(t, c[0].connect(), ofGroup(queueGroup), "share.auto.offset.reset=earliest")
	for _, b := range c {
		eventually(t, "the setting and the feature", func() bool { return b.groupSettings(queueGroup).Delivery.Reset.Earliest && b.features() != 0 })
	}
	ledger := &jobLedger{accepted: map[string]bool{}, settled: map[string]bool{}}
	var running sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer running.Wait()
	defer stop()
	for range 3 {
		ledger.work(ctx, c, &running)
	}
	ledger.work(ctx, c, &running, kgo.ShareMaxRecordsStrict())

	producer, produced := c.client(kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.ProducerBatchMaxBytes(1024)), 0
	produce := func() {
		var records []*kgo.Record
		for range 3000 {
			records = append(records, &kgo.Record{Topic: "jobs", Value: fmt.Append(nil, produced)})
			produced++
		}
		must(t, producer.ProduceSync(ctx, records...).FirstErr())
	}
	awaitAccepted := func(count int) {
		eventually(t, fmt.Sprint(count, " records to be accepted"), func() bool {
			ledger.mu.Lock()
			defer ledger.mu.Unlock()
			return len(ledger.accepted) >= count
		})
	}
	produce()
	awaitAccepted(1000)
	c[1].crash()
	produce()
	awaitAccepted(produced)
	eventually(t, "every start to reach the end", func() bool {
		var finished int64
		for _, summary := range c[0].shareStates.Summaries(ctx, queueGroup, c[0].partitionIDs("jobs")) {
			finished += summary.StartOffset
		}
		return finished == int64(produced)
	})
	stop()
	running.Wait()
	wantEqual(t, "accepted records that returned", ledger.returned, nil)
}
