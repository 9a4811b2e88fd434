package node

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

// recreate deletes a topic, and creates it again with one partition on this broker.
func (b *testBroker) recreate(topic string) {
	b.t.Helper()
	old := b.cluster.Topic(topic).ID
	must(b.t, znode.MarkForDeletion(b.t.Context(), b.store, topic)[0])
	eventually(b.t, "the deletion", func() bool {
		doomed, err := znode.MarkedForDeletion(b.t.Context(), b.store)
		return err == nil && len(doomed) == 0
	})
	b.createHere(topic)
	eventually(b.t, "the new topic", func() bool { t := b.cluster.Topic(topic); return t != nil && t.ID != old })
}

func (b *testBroker) createHere(topic string) {
	b.t.Helper()
	_, err := znode.CreateTopic(b.t.Context(), b.store, znode.NewTopic{Name: topic, Replicas: [][]int32{{b.id}}})
	must(b.t, err)
}

// startCoordinatorAndOther returns the only broker that can coordinate groups, and another, which has topics a and b.
func startCoordinatorAndOther(tb testing.TB, settings ...string) (coordinator, other *testBroker) {
	tb.Helper()
	settings = append(settings, "offsets.topic.num.partitions=1", "offsets.topic.replication.factor=1")
	brokers := startCluster(tb, 2, settings...)
	coordinator = brokers.groupCoordinator("g")
	other = brokers.otherThan(coordinator)
	for _, topic := range []string{"a", "b"} {
		other.createHere(topic)
		for _, b := range brokers {
			eventually(tb, "the topic to be known", func() bool { return b.cluster.Topic(topic) != nil })
		}
	}
	return coordinator, other
}

func TestATopicThatIsRecreatedWhileTheCoordinatorIsDownInheritsNoOffsets(t *testing.T) {
	plain := func(b *testBroker) { b.groupClient("g").commit("a", 5) }
	for name, c := range map[string]struct {
		protocol     string
		commit       func(*testBroker)
		valueVersion byte
	}{
		"plain":                      {"3.9", plain, 4},
		"pinned to an older release": {"3.4", plain, 3},
		"with its own retention": {"3.9", func(b *testBroker) {
			g := b.groupClient("g")
			req := g.commitRequest("a", 5)
			req.Version, req.RetentionTimeMillis = 4, time.Hour.Milliseconds()
			must(b.t, g.tryCommit(req))
		}, 1},
		"transactional": {"3.9", func(b *testBroker) {
			x := b.offsetTransaction("g")
			x.begin()
			eventually(b.t, "the commit", func() bool { return x.stage(3, 5) == 0 })
			x.end(true, "a-0=5")
		}, 4},
	} {
		t.Run(name, func(t *testing.T) {
			coordinator, other := startCoordinatorAndOther(t, "inter.broker.protocol.version="+c.protocol)
			c.commit(coordinator)
			coordinator.groupClient("g").commit("b", 7)
			fetched := ask[*kmsg.FetchResponse](t, coordinator.connect(), 12, fetchRequest(metadata.OffsetsTopic, 0))
			wantEqual(t, "version of the value", valuesIn(t, fetched.Topics[0].Partitions[0].RecordBatches)[0][1], c.valueVersion)

			coordinator.crash()
			other.recreate("a")
			coordinator.start()
			testCluster{coordinator}.groupCoordinator("g")
			position, err := coordinator.groups.Position("g")
			must(t, err)
			wantEqual(t, "offsets that the lag monitor sees", len(position.Offsets), 1)
			g := coordinator.groupClient("g")
			g.wantOffsets(false, "b-0=7")
			g.commit("a", 2)
			coordinator.reloadGroups()
			g.wantOffsets(true, "a-0=2", "b-0=7")
		})
	}
}

// A broker that is cut off hears only of the new topic, and the controller's news can lag behind the store.
func TestTheStoreDecidesWhichTopicAnOffsetIsOf(t *testing.T) {
	b := startGroupBroker(t)
	announce := func(cache *metadata.Cache, topic string, id kafka.TopicID) {
		cache.Update(&kmsg.UpdateMetadataRequest{Version: 8, TopicStates: []kmsg.UpdateMetadataRequestTopicState{
			{Topic: topic, TopicID: id, PartitionStates: make([]kmsg.UpdateMetadataRequestTopicPartition, 1)},
		}})
	}
	cache := metadata.NewCache()
	announce(cache, metadata.OffsetsTopic, b.cluster.Topic(metadata.OffsetsTopic).ID)
	announce(cache, "a", kafka.TopicID{1})
	announce(cache, "b", b.cluster.Topic("b").ID)
	c := b.anotherCoordinator(cache, b.store)
	c.Commit(t.Context(), group.Commit{Group: "g", Generation: -1, Offsets: []group.Offset{
		{Partition: kafka.Partition{Topic: "a"}, Offset: coordrecord.Offset{Offset: 5}},
		{Partition: kafka.Partition{Topic: "b"}, Offset: coordrecord.Offset{Offset: 7}},
	}})
	wantEqual(t, "offsets", b.offsetsFrom(c), []string{"a-0=5", "b-0=7"})
	announce(cache, "a", b.cluster.Topic("a").ID)
	announce(cache, "b", kafka.TopicID{2})
	wantEqual(t, "offsets", b.offsetsFrom(c), []string{"b-0=7"})
}

// anotherCoordinator loads the broker's offsets into a coordinator that has its own view of the cluster.
func (b *testBroker) anotherCoordinator(cache *metadata.Cache, s store.Store) *group.Coordinator {
	b.t.Helper()
	scheduler := sched.New(1, slog.New(slog.DiscardHandler))
	b.t.Cleanup(scheduler.Close)
	options := b.groupOptions()
	options.Scheduler, options.Metadata, options.Store = scheduler, cache, s
	c := group.Start(options)
	b.t.Cleanup(c.Close)
	p, err := b.replicas.Partition(kafka.Partition{Topic: metadata.OffsetsTopic})
	must(b.t, err)
	c.Elected(p, 0)
	eventually(b.t, "the load", func() bool { _, err := c.Describe("g"); return err == nil })
	return c
}

func (b *testBroker) offsetsFrom(c *group.Coordinator) (got []string) {
	b.t.Helper()
	offsets, err := c.FetchConfirmed(b.t.Context(), b.replicas.NewRollCall(testPatience), "g", nil, false)
	must(b.t, err)
	for _, o := range offsets {
		got = append(got, fmt.Sprint(o.Partition, "=", o.Offset.Offset))
	}
	return got
}

// redatedStore says that some nodes were written later than they were.
type redatedStore struct {
	store.Store
	later map[string]time.Duration
}

func (s redatedStore) GetEach(ctx context.Context, paths []string) []store.Node {
	nodes := s.Store.GetEach(ctx, paths)
	for i, path := range paths {
		nodes[i].Stat.CtimeMs += s.later[path].Milliseconds()
		nodes[i].Stat.MtimeMs += s.later[path].Milliseconds()
	}
	return nodes
}

func TestAnOffsetWithoutATopicIDGoesOnlyIfItIsSurelyOlderThanItsTopic(t *testing.T) {
	topic, kept := znode.TopicPath("a"), []string{"a-0=5"}
	for name, c := range map[string]struct {
		later    map[string]time.Duration
		restored bool
		want     []string
	}{
		"the topic is older":        {want: kept},
		"the topic is younger":      {later: map[string]time.Duration{topic: time.Hour}},
		"the clocks may differ":     {later: map[string]time.Duration{topic: 50 * time.Second}, want: kept},
		"the metadata was rebuilt":  {later: map[string]time.Duration{topic: time.Hour}, restored: true, want: kept},
		"the whole store is a copy": {later: map[string]time.Duration{topic: time.Hour, znode.ClusterIDPath: time.Hour}, want: kept},
	} {
		t.Run(name, func(t *testing.T) {
			b := startGroupBroker(t)
			key, err := coordrecord.OffsetKey{Group: "g", Partition: kafka.Partition{Topic: "a"}}.Encode()
			must(t, err)
			value, err := coordrecord.Offset{Offset: 5, CommitTimeMs: 1}.Encode() // a client may say when
			must(t, err)
			var builder batch.Builder
			builder.Add(time.Now().UnixMilli(), key, value)
			p, err := b.replicas.Partition(kafka.Partition{Topic: metadata.OffsetsTopic})
			must(t, err)
			writes := []replica.Write{{Partition: p, Records: builder.Build()}}
			new(replica.Appender).Append(writes, replica.AppendOptions{})
			must(t, writes[0].Err)
			if c.restored { // which ends by writing the cluster id
				id, _, err := b.store.Get(t.Context(), znode.ClusterIDPath)
				must(t, err)
				_, err = b.store.Multi(t.Context(), store.Set(znode.ClusterIDPath, id, store.AnyVersion))
				must(t, err)
			}
			wantEqual(t, "offsets", b.offsetsFrom(b.anotherCoordinator(b.cluster, redatedStore{b.store, c.later})), c.want)
		})
	}
}

func TestARecreatedTopicInheritsNoOffsetsFromTheStore(t *testing.T) {
	b := startGroupBroker(t)
	g := b.groupClient("g")
	commit := g.commitRequest("a", 5)
	commit.Version = 0
	fetch := func() kmsg.OffsetFetchResponseTopicPartition {
		req := &kmsg.OffsetFetchRequest{Group: "g", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "a", Partitions: []int32{0}}}}
		return ask[*kmsg.OffsetFetchResponse](t, g.conn, 0, req).Topics[0].Partitions[0]
	}
	must(t, g.tryCommit(commit))
	b.recreate("a")
	wantCode(t, fetch().ErrorCode, kerr.UnknownTopicOrPartition)
	must(t, g.tryCommit(commit))
	wantEqual(t, "offset", fetch().Offset, 5)
}
