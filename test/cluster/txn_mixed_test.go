//go:build integration

package cluster

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// Each transaction here spans a partition led by Kafka and one led by Millrace,
// so verifications and markers cross between the two in both directions.
func TestTransactionsSpanKafkaAndMillrace(t *testing.T) {
	const topic = "spanned"
	brokers := harness.StartCluster(t, harness.StartZooKeeper(t), harness.Settings{
		"offsets.topic.num.partitions": "2", "transaction.state.log.num.partitions": "2",
	}, harness.Kafka, harness.Millrace)
	brokers[0].CreateTopic(topic, 2, 2, nil)
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()

	var want []string
	begin := func(client *kgo.Client, value string) {
		t.Helper()
		harness.Check(t, client.BeginTransaction())
		harness.Check(t, client.ProduceSync(ctx,
			&kgo.Record{Topic: topic, Partition: 0, Value: []byte(value)}, &kgo.Record{Topic: topic, Partition: 1, Value: []byte(value)}).FirstErr())
	}
	commit := func(client *kgo.Client, value string) {
		t.Helper()
		harness.Check(t, client.EndTransaction(ctx, kgo.TryCommit))
		want = append(want, value)
	}
	producer := func(id string) *kgo.Client {
		return harness.NewClient(t, harness.Addrs(brokers), kgo.TransactionalID(id), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}

	ids := []string{"a", "b"} // of different partitions of the state topic
	if liveCoordinator(t, brokers, (*kadm.Client).FindTxnCoordinators, ids[0]) == liveCoordinator(t, brokers, (*kadm.Client).FindTxnCoordinators, ids[1]) {
		t.Fatal("one broker coordinates both ids")
	}
	for _, id := range ids {
		fenced, client := producer(id), producer(id)
		begin(fenced, "fenced")
		begin(client, "aborted")
		if fenced.EndTransaction(ctx, kgo.TryCommit) == nil {
			t.Errorf("a fenced producer of %s has committed", id)
		}
		harness.Check(t, client.EndTransaction(ctx, kgo.TryAbort))
		begin(client, id)
		commit(client, id)
	}

	// Each takes over an open transaction from what the other has stored.
	for i, leaving := range brokers {
		awaitEveryReplicaInSync(t, leaving)
		id := ids[slices.IndexFunc(ids, func(id string) bool {
			return liveCoordinator(t, brokers, (*kadm.Client).FindTxnCoordinators, id) == leaving
		})]
		client, value := producer(id), fmt.Sprint("handed over by ", i)
		begin(client, value)
		leaving.Stop()
		commit(client, value)
		if i == 0 {
			leaving.Start()
		}
	}

	reader := brokers[0].Client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	var got [2][]string
	for len(got[0]) < len(want) || len(got[1]) < len(want) {
		fetches := reader.PollFetches(ctx)
		harness.Check(t, fetches.Err())
		for record := range fetches.RecordsAll() {
			got[record.Partition] = append(got[record.Partition], string(record.Value))
		}
	}
	if !slices.Equal(got[0], want) || !slices.Equal(got[1], want) {
		t.Errorf("the partitions hold %q; each should hold %q", got, want)
	}
}
