//go:build integration

package swap

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

const electedTopic = "elected"

// election is a cluster whose first broker is the controller, and has no replica of electedTopic.
type election struct {
	cluster
	controller access
}

// newElection has brokers 2 and 3 acknowledge one record.
func newElection(t *testing.T, settings harness.Settings, programs ...program) *election {
	t.Helper()
	all := harness.Settings{"zookeeper.session.timeout.ms": "10000", "zookeeper.connection.timeout.ms": "60000"}
	maps.Copy(all, settings)
	e := &election{cluster: *newCluster(t, harness.StartZooKeeper(t), all)}
	e.controller = access{t: t, seeds: []string{e.broker(1).Addr()}}
	for i, b := range e.brokers {
		programs[i].installOn(b)
		b.Start()
	}
	e.awaitHealth()
	e.controller.eventually("the topic to be created", func(ctx context.Context, client *kgo.Client) error {
		req := kmsg.NewPtrCreateTopicsRequest()
		req.Topics = []kmsg.CreateTopicsRequestTopic{{
			Topic: electedTopic, NumPartitions: -1, ReplicationFactor: -1,
			ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{2, 3}}},
		}}
		_, err := req.RequestWith(ctx, client)
		return err
	})
	e.await(2, 2, 3)
	client := e.operator.client()
	defer client.Close()
	harness.Check(t, client.ProduceSync(patient(t), &kgo.Record{Topic: electedTopic, Value: []byte("kept")}).FirstErr())
	return e
}

func (e *election) await(leader int32, inSync ...int32) {
	e.t.Helper()
	e.controller.eventually(fmt.Sprint("leader ", leader, " with ", inSync), func(ctx context.Context, client *kgo.Client) error {
		view, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client.SeedBrokers()[0])
		if err != nil || len(view.Topics) == 0 {
			return fmt.Errorf("no topic is listed: %w", err)
		}
		return everyPartition(view, func(_ string, p partitionView) bool {
			return p.Leader == leader && slices.Equal(slices.Sorted(slices.Values(p.ISR)), inSync)
		})
	})
}

// crashLastMember leaves broker 2 as the last in sync, without the record that its checkpoint says was committed.
func (e *election) crashLastMember() {
	e.t.Helper()
	e.broker(3).Stop()
	e.await(2, 2)
	b := e.broker(2)
	harness.Eventually(e.t, "a checkpoint", func() error {
		data, err := os.ReadFile(filepath.Join(b.LogDir(), logdir.HighWatermarkCheckpoint))
		if marks, _ := logdir.DecodeOffsets(data); !slices.Contains(slices.Collect(maps.Values(marks)), 1) {
			return fmt.Errorf("it has %q: %w", data, err)
		}
		return nil
	})
	b.Kill()
	harness.Check(e.t, os.Truncate(segment.Path(filepath.Join(b.LogDir(), electedTopic+"-0"), 0, segment.LogSuffix), 0))
	e.await(-1, 2)
}

func (e *election) wantRecord() {
	e.t.Helper()
	e.operator.eventually("the record to be read", func(ctx context.Context, client *kgo.Client) error {
		records, err := readPartition(ctx, client, electedTopic, 0, uncommitted)
		if values := valuesOf(records); err == nil && !slices.Equal(values, []string{"kept"}) {
			return fmt.Errorf("got %q", values)
		}
		return err
	})
}

// Kafka tells the end of a log that has no leader.
func TestKafkaDoesNotLeadWithAShortLog(t *testing.T) {
	e := newElection(t, nil, millrace, kafka3, millrace)
	e.crashLastMember()
	e.broker(3).Start()
	e.broker(2).Start()
	e.await(3, 2, 3)
	e.broker(1).AwaitLog("elected the longest log")
	e.wantRecord()
}

func TestAShortLogDoesNotLeadUnderKafka(t *testing.T) {
	e := newElection(t, harness.Settings{"millrace.durability": "replication"}, kafka3, millrace, millrace)
	e.crashLastMember()
	e.broker(2).Start()
	e.broker(2).AwaitLog("has lost committed records that another replica may have")
	e.broker(3).Start()
	e.await(-1, 2)
	e.controller.eventually("an unclean election", func(ctx context.Context, client *kgo.Client) error {
		results, err := kadm.NewClient(client).ElectLeaders(ctx, kadm.ElectLiveReplica, kadm.TopicsSet{electedTopic: {0: {}}})
		if err != nil {
			return err
		}
		return results[electedTopic][0].Err
	})
	e.await(3, 2, 3)
	e.wantRecord()
}

func TestKafkaReadsAStateWithEligibleReplicas(t *testing.T) {
	e := newElection(t, nil, millrace, millrace, kafka3)
	e.broker(3).Stop()
	e.await(2, 2) // below min.insync.replicas
	e.broker(2).Stop()
	e.broker(1).Stop()
	e.broker(3).Start()
	e.controller = access{t: t, seeds: []string{e.broker(3).Addr()}}
	e.await(-1, 2)
	e.broker(2).Start()
	e.broker(1).Start()
	e.await(2, 2, 3)
	e.wantRecord()
}
