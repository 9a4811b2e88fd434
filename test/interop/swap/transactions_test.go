//go:build integration

package swap

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// spanningTopic has the transactions that are certain to be open while their coordinator is replaced.
const spanningTopic = loadPrefix + "spanning"

// openTransaction fences a producer whose coordinator is the given broker, and begins a transaction in its place.
func (c *cluster) openTransaction(coordinator int32, value string) (commit func()) {
	c.t.Helper()
	id := c.keyForEachBroker((*kadm.Client).FindTxnCoordinators, spanningTopic)[coordinator]
	write := func(client *kgo.Client, value string) {
		for partition := range int32(partitionCount) {
			record := &kgo.Record{Topic: spanningTopic, Partition: partition, Value: []byte(value)}
			harness.Check(c.t, client.ProduceSync(patient(c.t), record).FirstErr())
		}
	}
	begin := func(value string) *kgo.Client {
		client := c.application.client(kgo.TransactionalID(id), kgo.TransactionTimeout(longestTransaction), kgo.RecordPartitioner(kgo.ManualPartitioner()))
		harness.Check(c.t, client.BeginTransaction())
		write(client, value)
		return client
	}
	fenced := begin("fenced")
	defer fenced.Close()
	client := begin(value + " begun")
	if fenced.EndTransaction(patient(c.t), kgo.TryCommit) == nil {
		c.t.Errorf("a fenced producer of %s has committed", id)
	}
	return func() {
		defer client.Close()
		write(client, value+" continued")
		harness.Check(c.t, client.EndTransaction(patient(c.t), kgo.TryCommit))
		c.spanned = append(c.spanned, value+" begun", value+" continued")
		for partition := range int32(partitionCount) {
			c.operator.awaitValues(spanningTopic, partition, c.spanned)
		}
	}
}

// awaitValues allows for markers that are still on their way.
func (a access) awaitValues(topic string, partition int32, want []string) {
	a.t.Helper()
	a.eventually("the records of "+topic, func(ctx context.Context, client *kgo.Client) error {
		records, err := readPartition(ctx, client, topic, partition, committed)
		if got := valuesOf(records); err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("partition %d has %q, want %q", partition, got, want)
		}
		return err
	})
}
