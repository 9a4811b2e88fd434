//go:build integration

package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// The numbered steps are those of docs/metadata.md.
func TestALoneBrokerGrowsIntoAClusterWithItsGroupsAndTransactions(t *testing.T) {
	t.Parallel()
	zk, scratch := harness.StartZooKeeper(t), t.TempDir()
	lone := harness.StartBroker(t, harness.Millrace, harness.Settings{"broker.id": "1"})
	r := &rig{tb: t, brokers: []*harness.Broker{lone}, clients: map[*harness.Broker]*kgo.Client{}}
	lone.CreateTopic("orders", 1, 1, nil)
	producerID := r.transact("before", kgo.TryCommit)
	r.transact("aborted", kgo.TryAbort)
	var position kadm.Offsets
	position.AddOffset("orders", 0, 1, -1)
	harness.Check(t, r.admin().CommitAllOffsets(t.Context(), "billing", position))

	export := filepath.Join(scratch, "metadata.json")
	lone.Stop() // 1
	harness.MillraceTool(t, "metadata", "export", lone.PropertiesFile(), "--output", export).Must()
	lone.Settings["zookeeper.connect"] = zk.Connect() + "/kafka"                                   // 2
	harness.MillraceTool(t, "metadata", "import", lone.PropertiesFile(), "--input", export).Must() // 3
	harness.Check(t, os.Rename(filepath.Join(lone.LogDir(), embedded.FileName), filepath.Join(scratch, "old")))
	lone.Start() // 4
	for _, id := range []string{"2", "3"} {
		settings := harness.Settings{"broker.id": id, "zookeeper.connect": lone.Settings["zookeeper.connect"]}
		r.brokers = append(r.brokers, harness.StartBroker(t, harness.Millrace, settings))
	}
	r.replicateEverything(filepath.Join(scratch, "plan.json"), "orders", "__consumer_offsets", "__transaction_state") // 5

	lone.Stop()
	r.awaitDropped(lone)
	if after := r.transact("after", kgo.TryCommit); after != producerID {
		t.Errorf("the transactional id had producer id %d, and now has %d", producerID, after)
	}
	committed, err := r.admin().FetchOffsets(t.Context(), "billing")
	if at, _ := committed.Lookup("orders", 0); err != nil || at.At != 1 {
		t.Errorf("the group stands at %+v (%v)", at, err)
	}
	r.wantCommitted("before", "after")
}

// transact writes a value to orders in a transaction, and returns the producer id.
func (r *rig) transact(value string, end kgo.TransactionEndTry) int64 {
	r.tb.Helper()
	ctx := r.tb.Context()
	client := harness.NewClient(r.tb, harness.Addrs(r.serving()), kgo.TransactionalID("shop"), kgo.DefaultProduceTopic("orders"))
	harness.Check(r.tb, client.BeginTransaction())
	harness.Check(r.tb, client.ProduceSync(ctx, kgo.StringRecord(value)).FirstErr())
	id, _, err := client.ProducerID(ctx)
	harness.Check(r.tb, errors.Join(err, client.EndTransaction(ctx, end)))
	return id
}

func (r *rig) wantCommitted(want ...string) {
	r.tb.Helper()
	consumer := harness.NewClient(r.tb, harness.Addrs(r.serving()), kgo.ConsumeTopics("orders"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	ctx, cancel := context.WithTimeout(r.tb.Context(), harness.Patience)
	defer cancel()
	var got []string
	for len(got) < len(want) {
		fetches := consumer.PollFetches(ctx)
		harness.Check(r.tb, fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) { got = append(got, string(record.Value)) })
	}
	if !slices.Equal(got, want) {
		r.tb.Errorf("read %q, want %q", got, want)
	}
}

func (r *rig) replicateEverything(planFile string, topics ...string) {
	r.tb.Helper()
	type move struct {
		Topic     string  `json:"topic"`
		Partition int32   `json:"partition"`
		Replicas  []int32 `json:"replicas"`
	}
	r.awaitInSync(topics...)
	view, err := r.view(r.broker(1), topics...)
	harness.Check(r.tb, err)
	var moves []move
	for _, topic := range view.Topics {
		for _, p := range topic.Partitions {
			moves = append(moves, move{*topic.Topic, p.Partition, []int32{1, 2, 3}})
		}
	}
	plan, err := json.Marshal(map[string]any{"version": 1, "partitions": moves})
	harness.Check(r.tb, errors.Join(err, os.WriteFile(planFile, plan, 0o600)))
	tool := func(action ...string) string {
		args := []string{"--bootstrap-server", r.broker(1).Addr(), "--reassignment-json-file", planFile}
		return harness.KafkaTool(r.tb, harness.ReassignPartitionsCommand, append(args, action...)...).Must()
	}
	tool("--execute")
	for _, topic := range topics {
		r.awaitReplicas(topic, 1, 2, 3)
	}
	if report := tool("--verify", "--preserve-throttles"); strings.Count(report, "is completed") != len(moves) {
		r.tb.Fatalf("of %d moves, the tool says:\n%s", len(moves), report)
	}
}
