package znode_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// flakyStore counts writes and, if asked to, repeats each as the ZooKeeper store does when it has
// lost the reply.
type flakyStore struct {
	store.Store
	repeat bool
	writes int
}

func (s *flakyStore) Multi(ctx context.Context, ops ...store.Op) ([]store.Result, error) {
	outcome := s.MultiEach(ctx, [][]store.Op{ops})[0]
	return outcome.Results, outcome.Err
}

func (s *flakyStore) MultiEach(ctx context.Context, txns [][]store.Op) []store.Outcome {
	s.writes++
	outcomes := s.Store.MultiEach(ctx, txns)
	if s.repeat {
		outcomes = s.Store.MultiEach(ctx, txns)
		for i, outcome := range outcomes {
			if outcome.Err != nil {
				outcomes[i].Err = fmt.Errorf("%w: %w", outcome.Err, store.ErrMaybeApplied)
			}
		}
	}
	return outcomes
}

type fixture struct {
	*testing.T
	ctx   context.Context
	tree  *embedded.Tree
	store *flakyStore
}

// withStores runs a test on a sound store, and on one that loses the reply to every write.
func withStores(t *testing.T, test func(fixture)) {
	t.Helper()
	for name, repeat := range map[string]bool{"sound": false, "lost replies": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tree := embedded.InMemory()
				f := fixture{T: t, ctx: t.Context(), tree: tree, store: &flakyStore{Store: tree.Connect(), repeat: repeat}}
				defer func() { f.expect(tree.Close(), nil) }()
				f.expect(znode.CreateRoots(f.ctx, f.store), nil)
				test(f)
			})
		})
	}
}

func (f fixture) expect(err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("got error %v, want %v", err, want)
	}
}

func (f fixture) get(path string) string {
	f.Helper()
	data, _, err := f.store.Get(f.ctx, path)
	f.expect(err, nil)
	return string(data)
}

func (f fixture) create(path, data string) {
	f.Helper()
	_, err := f.store.Store.Multi(f.ctx, store.Create(path, []byte(data), store.Persistent))
	f.expect(err, nil)
}

func TestCreateRoots(t *testing.T) {
	withStores(t, func(f fixture) {
		f.expect(znode.CreateRoots(f.ctx, f.store), nil)
		entries, err := store.ReadTree(f.ctx, f.store, "/")
		f.expect(err, nil)
		var paths []string
		for _, entry := range entries[1:] {
			if paths = append(paths, entry.Path); entry.Data != nil {
				f.Errorf("%s is not null", entry.Path)
			}
		}
		slices.Sort(paths)
		want := "/admin /admin/delete_topics /brokers /brokers/ids /brokers/seqid /brokers/topics /config /config/brokers /config/changes " +
			"/config/clients /config/ips /config/topics /config/users /consumers /isr_change_notification /latest_producer_id_block /log_dir_event_notification"
		if got := strings.Join(paths, " "); got != want || f.store.writes != 1 {
			f.Errorf("%d writes made %s", f.store.writes, got)
		}
	})
}

func TestClusterID(t *testing.T) {
	withStores(t, func(f fixture) {
		_, err := znode.ReadClusterID(f.ctx, f.store)
		f.expect(err, store.ErrNoNode)
		for _, preferred := range []string{"first", "second", ""} {
			if id, err := znode.ClusterID(f.ctx, f.store, preferred); err != nil || id != "first" {
				f.Errorf("got %q, %v", id, err)
			}
		}
		if got := f.get(znode.ClusterIDPath); got != `{"version":"1","id":"first"}` {
			f.Errorf("stored %s", got)
		}
	})
}

func TestGenerateBrokerID(t *testing.T) {
	withStores(t, func(f fixture) {
		first, firstErr := znode.GenerateBrokerID(f.ctx, f.store, 1000)
		second, secondErr := znode.GenerateBrokerID(f.ctx, f.store, 1000)
		if f.expect(errors.Join(firstErr, secondErr), nil); first <= 1000 || second <= first || !f.store.repeat && first != 1001 {
			f.Errorf("got %d, then %d", first, second)
		}
		if id, err := znode.GenerateBrokerID(f.ctx, f.store, math.MaxInt32); err == nil {
			f.Errorf("overflowed to %d", id)
		}
	})
}

func TestRegisterBroker(t *testing.T) {
	const patience = time.Minute
	at := func(id int32, host string) znode.Broker {
		return znode.Broker{ID: id, Endpoints: []znode.Endpoint{{Listener: "PLAINTEXT", Host: host, Port: 9092, Protocol: "PLAINTEXT"}}}
	}
	withStores(t, func(f fixture) {
		crashed := f.tree.Connect()
		staleEpoch, err := znode.RegisterBroker(f.ctx, crashed, at(1, "a"), patience)
		f.expect(err, nil)
		_, err = znode.RegisterBroker(f.ctx, f.store, at(2, "a"), patience)
		f.expect(err, znode.ErrEndpointTaken)
		_, err = znode.RegisterBroker(f.ctx, f.store, at(1, "twin"), patience)
		f.expect(err, znode.ErrBrokerIDTaken)

		began := time.Now()
		time.AfterFunc(time.Second, crashed.Expire)
		epoch, err := znode.RegisterBroker(f.ctx, f.store, at(1, "a"), patience)
		if f.expect(err, nil); epoch <= staleEpoch || time.Since(began) != time.Second {
			f.Errorf("epoch %d after %d and %v", epoch, staleEpoch, time.Since(began))
		}
		f.create(znode.BrokerPath(3), "{}")
		brokers, skipped, err := znode.Brokers(f.ctx, f.store)
		if f.expect(err, nil); len(brokers) != 1 || brokers[0].Epoch != epoch || len(skipped) != 1 {
			f.Errorf("got %+v, skipping %v", brokers, skipped)
		}
	})
}

func TestTopics(t *testing.T) {
	withStores(t, func(f fixture) {
		one, config := [][]int32{{1}}, map[string]string{"retention.ms": "1"}
		f.create(znode.TopicEntity("leftover").Path(), `{"version":1,"config":{"old":"x"}}`)
		created := znode.CreateTopics(f.ctx, f.store, []znode.NewTopic{
			{Name: "t", Replicas: one, Config: config},
			{Name: "leftover", Replicas: one},
			{Name: "../t", Replicas: one},
			{Name: "huge", Replicas: slices.Repeat(one, 100_000)},
		})
		for i, want := range []error{nil, nil, kafka.ErrTopic, store.ErrTooLarge} {
			f.expect(created[i].Err, want)
		}
		_, err := znode.CreateTopic(f.ctx, f.store, znode.NewTopic{Name: "t", Replicas: one})
		f.expect(err, znode.ErrTopicExists)
		configs, _, err := znode.TopicConfigs(f.ctx, f.store, []string{"t", "leftover", "huge"})
		if f.expect(err, nil); len(configs) != 2 || !maps.Equal(configs["t"], config) || len(configs["leftover"]) > 0 {
			f.Errorf("got configs %v", configs)
		}

		topic, err := znode.ReadTopic(f.ctx, f.store, "t")
		f.expect(err, nil)
		f.expect(znode.AddPartitions(f.ctx, f.store, topic, [][]int32{{2}}), nil)
		f.expect(znode.AddPartitions(f.ctx, f.store, topic, [][]int32{{3}}), znode.ErrTopicChanged)
		topic, err = znode.ReadTopic(f.ctx, f.store, "t")
		if f.expect(err, nil); topic.ID != created[0].ID || fmt.Sprint(topic.Replicas()) != "[[1] [2]]" {
			f.Errorf("got %+v", topic)
		}

		_, err = znode.ReadTopic(f.ctx, f.store, "missing")
		f.expect(err, znode.ErrNoTopic)
		errs := znode.MarkForDeletion(f.ctx, f.store, "t", "t", "t/partitions", "missing")
		f.expect(errors.Join(errs[:2]...), nil)
		f.expect(errs[2], znode.ErrNoTopic)
		if !f.store.repeat { // After a lost reply the topic may be missing because of the mark.
			f.expect(errs[3], znode.ErrNoTopic)
		}
		if marked, err := znode.MarkedForDeletion(f.ctx, f.store); err != nil || !slices.Equal(marked, []string{"t"}) {
			f.Errorf("marked %v, %v", marked, err)
		}
	})
}

func TestSetConfig(t *testing.T) {
	withStores(t, func(f fixture) {
		client := znode.Entity{Kind: znode.UserKind, Name: "u/clients/c"}
		f.expect(znode.SetConfig(f.ctx, f.store, znode.TopicEntity("missing"), nil), znode.ErrNoTopic)
		for _, config := range []map[string]string{{"a": "1"}, {"b": "2"}} {
			f.expect(znode.SetConfig(f.ctx, f.store, client, config), nil)
			if got, err := znode.Config(f.ctx, f.store, client); err != nil || !maps.Equal(got, config) {
				f.Errorf("got %v, %v", got, err)
			}
		}
		for _, user := range []string{"u", "missing"} {
			if got, err := znode.Config(f.ctx, f.store, znode.Entity{Kind: znode.UserKind, Name: user}); err != nil || len(got) > 0 {
				f.Errorf("%s has %v, %v", user, got, err)
			}
		}
		if got := f.get("/config/changes/config_change_0000000000"); got != `{"version":2,"entity_path":"users/u/clients/c"}` {
			f.Errorf("notified %s", got)
		}
	})
}

func TestWatchNotifications(t *testing.T) {
	withStores(t, func(f fixture) {
		feed, s := znode.ConfigChanges, f.store.Store
		notify := func(data string) {
			_, err := s.Multi(f.ctx, feed.Append([]byte(data)))
			f.expect(err, nil)
			synctest.Wait()
		}
		f.create(feed.Root+"/stranger", "")
		notify("old")
		var handled []string
		failures := map[string]error{"bad": znode.ErrMalformed, "expired": store.ErrSessionExpired}
		stop, err := znode.WatchNotifications(f.ctx, s, feed, slog.New(slog.DiscardHandler), func(_ context.Context, data []byte) error {
			handled = append(handled, string(data))
			defer delete(failures, string(data))
			return failures[string(data)]
		})
		if f.expect(err, nil); len(handled) != 1 {
			f.Errorf("handled %q before returning", handled)
		}
		notify("bad")
		notify("expired")
		time.Sleep(16 * time.Minute)
		notify("new")
		stop()
		notify("late")
		if want := []string{"old", "bad", "expired", "expired", "new"}; !slices.Equal(handled, want) {
			f.Errorf("handled %q, want %q", handled, want)
		}
		if left, err := feed.After(f.ctx, s, -1); err != nil || len(left) != 2 {
			f.Errorf("left %v, %v", left, err)
		}
	})
}

func TestReportLogDirFailure(t *testing.T) {
	withStores(t, func(f fixture) {
		f.expect(znode.ReportLogDirFailure(f.ctx, f.store, 3), nil)
		if got := f.get("/log_dir_event_notification/log_dir_event_0000000000"); got != `{"version":1,"broker":3,"event":1}` {
			f.Errorf("stored %s", got)
		}
	})
}

func TestConsumerOffsets(t *testing.T) {
	withStores(t, func(f fixture) {
		p := kafka.Partition{Topic: "t", Index: 2}
		_, err := znode.ConsumerOffset(f.ctx, f.store, "g", p, znode.Origin{})
		f.expect(err, store.ErrNoNode)
		for _, offset := range []int64{-1, 41, 42} {
			f.expect(znode.SetConsumerOffset(f.ctx, f.store, "g", p, offset), nil)
			if got, err := znode.ConsumerOffset(f.ctx, f.store, "g", p, znode.Origin{}); err != nil || got != offset {
				f.Errorf("got %d, %v; want %d", got, err, offset)
			}
		}
		if got := f.get("/consumers/g/offsets/t/2"); got != "42" {
			f.Errorf("stored %s", got)
		}
		for _, group := range []string{"", "..", "a/b", "a\x00"} {
			f.expect(znode.SetConsumerOffset(f.ctx, f.store, group, p, 1), znode.ErrGroupName)
		}
	})
}

func TestElection(t *testing.T) {
	withStores(t, func(f fixture) {
		elect := func(s store.Store, id int32, wantEpoch int32) znode.Term {
			f.Helper()
			term, won, err := znode.Elect(f.ctx, s, id)
			if f.expect(err, nil); won != (wantEpoch > 0) || won && term.Epoch != wantEpoch {
				f.Fatalf("broker %d: won %t at epoch %d, want epoch %d", id, won, term.Epoch, wantEpoch)
			}
			return term
		}
		rival := &flakyStore{Store: f.tree.Connect(), repeat: f.store.repeat}
		first := elect(f.store, 1, 1)
		if got := f.get(znode.ControllerPath); got != `{"version":2,"brokerid":1,"timestamp":"946684800000","kraftControllerEpoch":-1}` {
			f.Errorf("stored %s", got)
		}
		f.expect(znode.ReleaseController(f.ctx, rival), nil)
		elect(rival, 2, 0)
		_, err := f.store.Multi(f.ctx, first.Fence())
		f.expect(err, nil)

		f.expect(znode.ReleaseController(f.ctx, f.store), nil)
		elect(rival, 2, 2)
		if _, err := f.store.Multi(f.ctx, first.Fence()); !znode.Deposed(err) {
			f.Errorf("the old fence gave %v", err)
		}
		if id, ours, err := znode.Controller(f.ctx, f.store); id != 2 || ours || err != nil {
			f.Errorf("got %d, %t, %v", id, ours, err)
		}
	})
}
