package metadatacmd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

var compareSnapshots = cmp.AllowUnexported(snapshot{}, node{})

// logOf returns a log of partition 0 of the topic "t", whose id starts with id.
func logOf(broker int32, id byte, epoch int32, end int64) replica {
	return replica{Partition: kafka.Partition{Topic: "t"}, broker: broker, dir: fmt.Sprint("dir", broker), topicID: kafka.TopicID{id}, leaderEpoch: epoch, dataEpoch: epoch, end: end}
}

func rebuilt(tb testing.TB, before snapshot, brokers []int32, logs ...replica) (snapshot, rebuildReport, error) {
	tb.Helper()
	settings, _, err := config.Load(config.Sources{})
	check(tb, err)
	report := rebuildReport{ClusterID: "cluster", Brokers: brokers}
	after, err := reconcile(tb.Context(), before, logs, -1, settings, &report)
	return after, report, err
}

// storedTopic is a store in which "t" is on brokers 1 to 3, all in sync at epoch 5.
func storedTopic(t *testing.T) snapshot {
	t.Helper()
	snap, _, err := rebuilt(t, snapshot{}, []int32{1, 2, 3}, logOf(1, 'a', 4, 10), logOf(2, 'a', 4, 10), logOf(3, 'a', 4, 10))
	check(t, err)
	for i, n := range snap.nodes {
		if n.path == znode.StatePath(kafka.Partition{Topic: "t"}) {
			snap.nodes[i].data = znode.State{Leader: 1, ISR: []int32{1, 2, 3}, LeaderEpoch: 5}.Encode()
		}
	}
	return snap
}

func TestRebuildingACluster(t *testing.T) {
	all, stored := []int32{1, 2, 3}, storedTopic(t)
	for name, c := range map[string]struct {
		before  snapshot
		brokers []int32
		logs    []replica
		want    string
	}{
		"a later epoch beats a longer log": {
			snapshot{}, all, []replica{logOf(1, 'a', 3, 99), logOf(2, 'a', 4, 10), logOf(3, 'a', 4, 20)},
			"created: replicas [3 2 1], leader 3, epoch 5, ISR [3]",
		},
		"logs of two topics": {
			snapshot{}, all, []replica{logOf(1, 'a', 3, 9), logOf(2, 'b', 3, 9)},
			"its logs in dir1 and in dir2 have different topic ids",
		},
		"a store that is right": {
			stored, all, []replica{logOf(1, 'a', 5, 10), logOf(2, 'a', 5, 10), logOf(3, 'a', 5, 10)},
			"kept: replicas [1 2 3], leader 1, epoch 5, ISR [1 2 3]",
		},
		"the ISR has shrunk since": {
			stored, all, []replica{logOf(1, 'a', 5, 90), logOf(2, 'a', 5, 10), logOf(3, 'a', 5, 90)},
			"updated: replicas [1 2 3], leader 1, epoch 6, ISR [1]",
		},
		"the leader has changed since": {
			stored, all, []replica{logOf(1, 'a', 5, 90), logOf(2, 'a', 8, 50), logOf(3, 'b', 9, 99)},
			"updated: replicas [1 2 3], leader 2, epoch 9, ISR [2]",
		},
		"a replica that may be longer is not seen": {
			stored, []int32{1, 2}, []replica{logOf(1, 'a', 8, 90), logOf(2, 'a', 8, 90)},
			"give the log directories of each with --peer",
		},
		"the partition has moved since": {
			stored, []int32{1, 2, 3, 4}, []replica{logOf(1, 'a', 5, 10), logOf(4, 'a', 8, 90)},
			"updated: replicas [4 1], leader 4, epoch 9, ISR [4]",
		},
		"a follower has moved since": {
			stored, []int32{1, 2, 3, 4}, []replica{logOf(1, 'a', 7, 10), logOf(2, 'a', 7, 10), logOf(4, 'a', 5, 10)},
			"updated: replicas [1 2 4], leader 1, epoch 8, ISR [1]",
		},
		"a log is left over from an earlier move": {
			stored, []int32{1, 2, 3, 4}, []replica{logOf(1, 'a', 5, 10), logOf(2, 'a', 5, 10), logOf(3, 'a', 5, 10), logOf(4, 'a', 2, 3)},
			"kept: replicas [1 2 3], leader 1, epoch 5, ISR [1 2 3]",
		},
		"only a log that is left over remains": {
			stored, []int32{1, 2, 3, 4}, []replica{logOf(4, 'a', 2, 3)},
			"in dir4, is on no replica",
		},
		"the topic was made anew since": {
			stored, all, []replica{logOf(2, 'b', 0, 1)},
			"replaced: replicas [2], leader 2, epoch 1, ISR [2]",
		},
		"a stray log does not displace a topic that is not seen": {
			stored, []int32{2}, []replica{logOf(2, 'b', 0, 1)},
			"skipped: replicas [1 2 3], leader 1, epoch 5, ISR [1 2 3]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			after, report, err := rebuilt(t, c.before, c.brokers, c.logs...)
			got := fmt.Sprint(err)
			if err == nil {
				got = fmt.Sprintf("%s: %s", report.Topics[0].Action, describePartition(t, after))
			}
			if !strings.Contains(got, c.want) {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestARebuiltTransactionLogKeepsItsSafeguards(t *testing.T) {
	settings, _, err := config.Load(config.Sources{Overrides: []string{
		"transaction.state.log.replication.factor=3", "transaction.state.log.min.isr=2", "unclean.leader.election.enable=true",
	}})
	check(t, err)
	log := logOf(1, 'a', 4, 10)
	log.Topic = coordrecord.TransactionsTopic
	after, err := reconcile(t.Context(), snapshot{}, []replica{log}, -1, settings, &rebuildReport{ClusterID: "cluster", Brokers: []int32{1}})
	check(t, err)
	draft, err := after.draft(t.Context())
	check(t, err)
	got, err := znode.Config(t.Context(), draft, znode.TopicEntity(log.Topic))
	check(t, err)
	want := map[string]string{
		"cleanup.policy": "compact", "compression.type": "uncompressed", "segment.bytes": "104857600",
		"min.insync.replicas": "2", "unclean.leader.election.enable": "false",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func describePartition(t *testing.T, snap snapshot) string {
	t.Helper()
	draft, err := snap.draft(t.Context())
	check(t, err)
	topic, err := znode.ReadTopic(t.Context(), draft, "t")
	check(t, err)
	p := kafka.Partition{Topic: "t"}
	states, _, err := znode.ReadStates(t.Context(), draft, []kafka.Partition{p})
	check(t, err)
	return fmt.Sprintf("replicas %v, leader %d, epoch %d, ISR %v", topic.Replicas()[0], states[p].Leader, states[p].LeaderEpoch, states[p].ISR)
}

// dyingStore takes a number of writes and then no more.
type dyingStore struct {
	store.Store
	writesLeft *int
}

var errDied = errors.New("the command was killed")

func (s dyingStore) Multi(ctx context.Context, ops ...store.Op) ([]store.Result, error) {
	*s.writesLeft--
	if *s.writesLeft < 0 {
		return nil, errDied
	}
	return s.Store.Multi(ctx, ops...)
}

func manyPartitions(count int32) []replica {
	logs := make([]replica, count)
	for i := range count {
		logs[i] = logOf(1007, 'a', 3, 10)
		logs[i].Index = i
	}
	return logs
}

func TestAnInterruptedWriteStopsBrokersAndCanBeRepeated(t *testing.T) {
	ctx := t.Context()
	snap, _, err := rebuilt(t, snapshot{}, []int32{1007}, manyPartitions(2000)...)
	check(t, err)
	for writes := 0; ; writes++ {
		target := brokerStore{Store: embedded.InMemory().Connect()}
		err := snap.writeTo(ctx, dyingStore{target, new(writes)}, nil)
		if err == nil {
			if id, err := znode.GenerateBrokerID(ctx, target, 1000); id != 1008 || writes < 5 {
				t.Errorf("after %d writes the next broker id is %d, %v", writes, id, err)
			}
			return
		}
		names, err := znode.TopicNames(ctx, target)
		check(t, err)
		if _, err := znode.ClusterID(ctx, target, "cluster"); err == nil && len(names) > 0 {
			t.Fatalf("after %d writes a broker would start", writes)
		}
		check(t, checkNoTopics(ctx, target, "cluster", snap))
		check(t, snap.writeTo(ctx, target, nil))
		written, err := takeSnapshot(ctx, target)
		check(t, err)
		if !bytes.Equal(encoded(t, snap), encoded(t, written)) {
			t.Fatalf("after %d writes: %s", writes, cmp.Diff(snap, written, compareSnapshots))
		}
	}
}

func encoded(tb testing.TB, snap snapshot) []byte {
	tb.Helper()
	file, err := snap.encode()
	check(tb, err)
	return file
}

func TestASnapshotLeavesOutWhatIsNotKafkasToKeep(t *testing.T) {
	ctx, target := t.Context(), brokerStore{Store: embedded.InMemory().Connect(), name: "the store"}
	want := storedTopic(t)
	check(t, want.writeTo(ctx, target, nil))
	_, err := target.Multi(ctx, store.Create("/hbase", nil, store.Persistent), znode.ConfigChanges.Append(nil),
		store.Create(znode.BrokerPath(1), nil, store.Ephemeral), store.Create("/consumers/owner", nil, store.Ephemeral))
	check(t, err)
	got, err := takeSnapshot(ctx, target)
	check(t, err)
	if diff := cmp.Diff(want, got, compareSnapshots); diff != "" {
		t.Error(diff)
	}
	if _, err := target.checkWritable(ctx, "cluster"); err == nil || !strings.Contains(err.Error(), "live brokers (1)") {
		t.Errorf("a store in use: %v", err)
	}
}

func FuzzExportFileRoundTrips(f *testing.F) {
	f.Add(encoded(f, snapshot{brokerSequence: 2, nodes: []node{
		{"/config", nil}, {"/config/empty", []byte{}}, {"/config/text", []byte("é\n\"")}, {"/config/binary", []byte{0xff}},
	}}))
	f.Fuzz(func(t *testing.T, file []byte) {
		snap, err := readSnapshot(bytes.NewReader(file))
		if err != nil {
			return
		}
		again, err := readSnapshot(bytes.NewReader(encoded(t, snap)))
		check(t, err)
		if diff := cmp.Diff(snap, again, compareSnapshots); diff != "" {
			t.Error(diff)
		}
	})
}

func BenchmarkReconcile(b *testing.B) {
	for _, partitions := range []int32{1000, 10_000} {
		logs := manyPartitions(partitions)
		b.Run(fmt.Sprint(partitions, " partitions"), func(b *testing.B) {
			for b.Loop() {
				_, _, err := rebuilt(b, snapshot{}, []int32{1007}, logs...)
				check(b, err)
			}
		})
	}
}
