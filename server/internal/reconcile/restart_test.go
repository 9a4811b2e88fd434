package reconcile

import (
	"context"
	"errors"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// ledTopic is a store with one topic, whose partitions broker 1 leads at epoch 0.
type ledTopic struct {
	store.Store
	t          *testing.T
	partitions []kafka.Partition
	// beforeWrite, if set, runs before the next transaction.
	beforeWrite func()
}

func newLedTopic(t *testing.T, count int32) *ledTopic {
	t.Helper()
	tree := embedded.InMemory()
	l := &ledTopic{Store: tree.Connect(), t: t}
	t.Cleanup(func() { l.must(errors.Join(l.Close(), tree.Close())) })
	for _, path := range []string{"/brokers", znode.BrokersPath, znode.TopicsPath, znode.ISRChanges.Root} {
		l.write(store.Create(path, nil, store.Persistent))
	}
	topic := znode.Topic{Name: "t", Partitions: map[int32]znode.Assignment{}}
	for index := range count {
		topic.Partitions[index] = znode.Assignment{Replicas: []int32{1, 2}}
		l.partitions = append(l.partitions, kafka.Partition{Topic: "t", Index: index})
	}
	l.write(store.Create(znode.TopicPath("t"), topic.Encode(), store.Persistent))
	l.write(store.Create(znode.PartitionsPath("t"), nil, store.Persistent))
	for _, p := range l.partitions {
		l.write(store.Create(znode.PartitionPath(p), nil, store.Persistent))
		l.write(store.Create(znode.StatePath(p), znode.State{Leader: 1, ISR: []int32{1, 2}}.Encode(), store.Persistent))
	}
	return l
}

func (l *ledTopic) Multi(ctx context.Context, ops ...store.Op) ([]store.Result, error) {
	if do := l.beforeWrite; do != nil {
		l.beforeWrite = nil
		do()
	}
	return l.Store.Multi(ctx, ops...)
}

func (l *ledTopic) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *ledTopic) write(ops ...store.Op) {
	l.t.Helper()
	_, err := l.Store.Multi(l.t.Context(), ops...)
	l.must(err)
}

func (l *ledTopic) wantEpoch(want int32, partitions []kafka.Partition) {
	l.t.Helper()
	states, _, err := znode.ReadStates(l.t.Context(), l, partitions)
	l.must(err)
	for _, p := range partitions {
		if states[p].LeaderEpoch != want {
			l.t.Fatalf("%s has %+v, want epoch %d", p, states[p], want)
		}
	}
}

func TestRenewalLeavesALiveBrokerAlone(t *testing.T) {
	l := newLedTopic(t, 1)
	l.write(store.Create(znode.BrokerPath(1), nil, store.Ephemeral))
	if err := RenewEpochs(t.Context(), l, 1); !errors.Is(err, znode.ErrBrokerIDTaken) {
		t.Errorf("got %v, want %v", err, znode.ErrBrokerIDTaken)
	}
	l.wantEpoch(0, l.partitions)
}

func TestRenewalNotifiesInBatches(t *testing.T) {
	l := newLedTopic(t, 600)
	l.must(RenewEpochs(t.Context(), l, 1))
	l.wantEpoch(1, l.partitions)
	notifications, err := l.Children(t.Context(), znode.ISRChanges.Root)
	if l.must(err); len(notifications) != 3 {
		t.Errorf("there are %d notifications, want 3", len(notifications))
	}
}

func TestRenewalGoesOnAfterAStateIsWrittenOrDeleted(t *testing.T) {
	l := newLedTopic(t, 600)
	l.beforeWrite = func() {
		l.write(store.Set(znode.StatePath(l.partitions[0]), znode.State{Leader: 2, LeaderEpoch: 7, ISR: []int32{2}}.Encode(), 0))
		l.write(store.Delete(znode.StatePath(l.partitions[599]), 0))
	}
	l.must(RenewEpochs(t.Context(), l, 1))
	l.wantEpoch(7, l.partitions[:1])
	l.wantEpoch(1, l.partitions[1:599])
}
