package feature

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

const both = kafka.NewGroups | kafka.TransactionsV2

// cluster is brokers that have only a registration and a gate. They share one metadata cache.
type cluster struct {
	*testing.T
	tree  *embedded.Tree
	admin store.Store
	cache *metadata.Cache
	gates map[int32]*Gate
	stops map[int32]func()
	last  Offer
	scans atomic.Int32
	log   bytes.Buffer // of broker 1
}

// countingStore counts the listings of all topics.
type countingStore struct {
	store.Store
	scans *atomic.Int32
}

func (s countingStore) Children(ctx context.Context, path string) ([]string, error) {
	if path == znode.TopicsPath {
		s.scans.Add(1)
	}
	return s.Store.Children(ctx, path)
}

func run(t *testing.T, test func(*cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{T: t, tree: embedded.InMemory(), cache: metadata.NewCache(), gates: map[int32]*Gate{}, stops: map[int32]func(){}}
		c.admin = c.tree.Connect()
		defer func() {
			for id := range c.stops {
				c.stop(id)
			}
			c.must(c.admin.Close())
		}()
		c.must(znode.CreateRoots(t.Context(), c.admin))
		test(c)
	})
}

func (c *cluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// startOld registers a broker that knows nothing of the gate.
func (c *cluster) startOld(id int32, serves ...string) store.Store {
	s := c.tree.Connect()
	endpoint := znode.Endpoint{Listener: kafka.Plaintext, Protocol: kafka.Plaintext, Host: "h", Port: int(id)}
	_, err := znode.RegisterBroker(c.Context(), s, znode.Broker{ID: id, Endpoints: []znode.Endpoint{endpoint}, Serves: serves}, 0)
	c.must(err)
	c.stops[id] = func() { c.must(s.Close()) }
	return s
}

// start returns what the broker would tell its first client.
func (c *cluster) start(id int32, serves kafka.Features) kafka.Features {
	s, logger := c.startOld(id, Names(serves)...), slog.New(slog.DiscardHandler)
	if id == 1 {
		logger = slog.New(slog.NewTextHandler(&c.log, nil))
	}
	gate, unregister := new(Gate), c.stops[id]
	stop, err := gate.Start(c.Context(), Options{BrokerID: id, Serves: serves, Store: countingStore{s, &c.scans}, Metadata: c.cache, Logger: logger})
	c.must(err)
	c.gates[id], c.stops[id] = gate, func() { stop(); unregister() }
	return gate.Offer().Features
}

func (c *cluster) stop(id int32) {
	c.stops[id]()
	delete(c.stops, id)
	delete(c.gates, id)
}

func (c *cluster) place(topic string, replicas ...int32) {
	c.must(store.DeleteTree(c.Context(), c.admin, znode.TopicPath(topic)))
	_, err := znode.CreateTopic(c.Context(), c.admin, znode.NewTopic{Name: topic, Replicas: [][]int32{replicas}})
	c.must(err)
	c.cache.Update(&kmsg.UpdateMetadataRequest{
		PartitionStates: []kmsg.UpdateMetadataRequestTopicPartition{{Topic: topic, Replicas: replicas}},
	})
}

// want holds that all brokers make the same offer, and that its epoch has risen if the features have changed.
func (c *cluster) want(features kafka.Features) {
	c.Helper()
	synctest.Wait()
	offer := c.gates[1].Offer()
	if offer.Features != features || (offer.Features != c.last.Features) != (offer.Epoch > c.last.Epoch) {
		c.Fatalf("got %+v after %+v, want features %d", offer, c.last, features)
	}
	for id, gate := range c.gates {
		if gate.Offer() != offer {
			c.Fatalf("broker %d offers %+v, and broker 1 %+v", id, gate.Offer(), offer)
		}
	}
	c.last = offer
}

func TestARollingUpgradeAndTheWayBack(t *testing.T) {
	run(t, func(c *cluster) {
		c.startOld(2)
		c.place("t", 1, 2)
		c.start(1, both)
		c.want(0)
		c.stop(2)
		c.want(0)
		c.start(2, kafka.NewGroups)
		c.want(kafka.NewGroups)
		c.stop(2)
		c.start(2, both)
		c.want(both)
		c.stop(2)
		c.want(both)
		c.startOld(2)
		c.want(0)
		c.stop(2)
		c.want(0)
		if n := strings.Count(c.log.String(), "feature=new_groups brokers=[2]"); n != 2 {
			c.Errorf("the reason was logged %d times, want once for each withdrawal:\n%s", n, &c.log)
		}
	})
}

func TestTheFirstClientIsToldTheTruth(t *testing.T) {
	run(t, func(c *cluster) {
		if c.start(1, both) != both || c.start(2, both) != both {
			c.Error("a fresh cluster withholds features")
		}
		c.place("t", 1, 2)
		c.want(both)
		c.stop(1)
		c.stop(2)
		c.cache = metadata.NewCache()
		if c.start(1, both) != both {
			c.Error("an announcement did not outlive the cluster's stop")
		}
		c.want(both)
		c.stop(1)
		_, err := c.admin.Multi(c.Context(), store.Set(znode.RosterPath, []byte("damaged"), store.AnyVersion))
		c.must(err)
		if c.start(1, both) != 0 {
			c.Error("features are offered though nothing is known of a holder of replicas")
		}
	})
}

func TestABrokerCountsWhileItIsRegisteredOrHoldsAReplica(t *testing.T) {
	run(t, func(c *cluster) {
		c.start(1, both)
		c.start(2, both)
		c.want(both)
		c.startOld(3)
		c.want(0)
		c.stop(3)
		c.want(both)
		c.place("t", 1, 4) // an id that no broker has had
		c.want(both)
		c.stop(2)
		c.start(2, both)
		c.want(both)
		c.startOld(4)
		c.want(0)
		c.stop(4)
		c.want(0)
		c.place("t", 1, 2)
		c.want(both)
	})
}

func TestALaterReleasesFeaturesAreKept(t *testing.T) {
	run(t, func(c *cluster) {
		c.start(1, both)
		c.startOld(2, "later", "new_groups")
		c.want(kafka.NewGroups)
		roster, err := znode.ReadRoster(c.Context(), c.admin)
		c.must(err)
		if got := strings.Join(roster.Serves[2], " "); got != "later new_groups" {
			c.Errorf("the roster has %q", got)
		}
	})
}

func TestOrdinaryChangesReadNoTopics(t *testing.T) {
	run(t, func(c *cluster) {
		c.start(1, both)
		c.start(2, both)
		c.want(both)
		before := c.scans.Load()
		c.place("a", 1)
		c.place("b", 2, 1)
		c.stop(2)
		c.want(both)
		if scans := c.scans.Load() - before; scans != 0 {
			c.Errorf("all topics were read %d times", scans)
		}
		if allocs := testing.AllocsPerRun(10, func() { c.gates[1].Offer() }); allocs != 0 {
			c.Errorf("Offer allocates %v times", allocs)
		}
	})
}
