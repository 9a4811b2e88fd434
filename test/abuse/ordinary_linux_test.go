//go:build integration

package abuse

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// ordinaryClient writes a record, reads it back in a group and commits it, round after round.
type ordinaryClient struct {
	client *kgo.Client
	cancel context.CancelFunc
	rounds chan struct{} // takes a value after a round, if anyone waits
	done   chan struct{}
	err    error // set before done is closed
}

func startOrdinaryClient(t *testing.T, broker *harness.Broker) *ordinaryClient {
	t.Helper()
	const topic = "ordinary"
	broker.CreateTopic(topic, 1, 1, harness.Settings{"segment.bytes": "1048576"})
	ctx, cancel := context.WithCancel(t.Context())
	o := &ordinaryClient{
		client: broker.Client(kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0),
			kgo.ConsumeTopics(topic), kgo.ConsumerGroup(topic), kgo.DisableAutoCommit()),
		cancel: cancel, rounds: make(chan struct{}), done: make(chan struct{}),
	}
	go func() {
		defer close(o.done)
		for n := int64(0); ; n++ {
			if o.err = o.round(ctx, n); o.err != nil {
				return
			}
			select {
			case o.rounds <- struct{}{}:
			case <-time.After(50 * time.Millisecond):
			}
		}
	}()
	t.Cleanup(o.stop)
	return o
}

func (o *ordinaryClient) round(ctx context.Context, n int64) error {
	ctx, cancel := context.WithTimeout(ctx, harness.Patience)
	defer cancel()
	// Large enough to need memory that the broker counts.
	value := fmt.Appendf(make([]byte, 40<<10), "%d", n)
	if err := o.client.ProduceSync(ctx, &kgo.Record{Value: value}).FirstErr(); err != nil {
		return fmt.Errorf("produce: %w", err)
	}
	var records []*kgo.Record
	for len(records) == 0 {
		fetches := o.client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("consume: %w", err)
		}
		records = fetches.Records()
	}
	if len(records) != 1 || records[0].Offset != n || !bytes.Equal(records[0].Value, value) {
		return fmt.Errorf("read %d records from offset %d, in place of the one written at %d", len(records), records[0].Offset, n)
	}
	return o.client.CommitRecords(ctx, records...)
}

func (o *ordinaryClient) awaitRounds(count int) error {
	for range count {
		select {
		case <-o.rounds:
		case <-o.done:
			return errors.Join(errors.New("the ordinary client has stopped"), o.err)
		}
	}
	return nil
}

func (o *ordinaryClient) stop() {
	o.cancel()
	<-o.done
	o.client.Close()
}
