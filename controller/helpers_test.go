package controller_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/millrace-broker/millrace/controller"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// cluster is brokers that consist of a controller and a record of what they were sent.
type cluster struct {
	tb        testing.TB
	tree      *embedded.Tree
	admin     store.Store
	settings  controller.Settings
	defaults  *config.Broker // For topics.
	scheduler *sched.Scheduler

	mu      sync.Mutex // Guards brokers and all that they record.
	changed *sync.Cond
	brokers map[int32]*broker
}

type broker struct {
	*controller.Controller
	id      int32
	session *embedded.Conn
	epoch   int64

	unreachable bool
	hold        chan struct{} // If not nil, requests wait for it to close.
	inFlight    int
	failures    int
	hosts       []string // That links were made to.
	received    []kmsg.Request
	leaders     map[kafka.Partition]int32
}

func newCluster(tb testing.TB) *cluster {
	tb.Helper()
	settings := controller.Settings{
		Listener: "PLAINTEXT", Protocol: protocol(tb, "3.9"), DeleteTopics: true, RequestTimeout: 30 * time.Second,
		RebalanceInterval: 5 * time.Minute, ImbalancePercent: 10,
	}
	tree := embedded.InMemory()
	c := &cluster{tb: tb, tree: tree, admin: tree.Connect(), settings: settings, scheduler: sched.New(2, nil), brokers: map[int32]*broker{}}
	c.setDefaults()
	c.changed = sync.NewCond(&c.mu)
	must(tb, znode.CreateRoots(tb.Context(), c.admin))
	tb.Cleanup(c.close)
	return c
}

func (c *cluster) setDefaults(overrides ...string) {
	defaults, _, err := config.Load(config.Sources{Overrides: overrides})
	must(c.tb, err)
	c.defaults = defaults
}

func protocol(tb testing.TB, version string) kafka.Protocol {
	tb.Helper()
	p, found := kafka.FindProtocol(version)
	if !found {
		tb.Fatalf("there is no protocol %s", version)
	}
	return p
}

func (c *cluster) close() {
	for _, b := range c.brokers {
		if b.Controller != nil {
			b.Close()
		}
	}
	c.scheduler.Close()
	must(c.tb, c.tree.Close())
}

func must(tb testing.TB, errs ...error) {
	tb.Helper()
	if err := errors.Join(errs...); err != nil {
		tb.Fatal(err)
	}
}

func registration(id int32, host string) znode.Broker {
	return znode.Broker{ID: id, Endpoints: []znode.Endpoint{{Listener: "PLAINTEXT", Host: host, Port: 9092, Protocol: "PLAINTEXT"}}}
}

// register adds a broker that does not stand for election yet.
func (c *cluster) register(id int32) *broker {
	b := &broker{id: id, session: c.tree.Connect(), leaders: map[kafka.Partition]int32{}}
	c.locked(func() { c.brokers[id] = b })
	c.announce(b)
	return b
}

func (c *cluster) announce(b *broker) {
	epoch, err := znode.RegisterBroker(c.tb.Context(), b.session, registration(b.id, fmt.Sprint("host", b.id)), 0)
	must(c.tb, err)
	b.epoch = epoch
}

func (c *cluster) stand(b *broker, s store.Store) *broker {
	b.Controller = controller.Start(controller.Options{
		BrokerID: b.id, Store: s, Settings: c.settings, Connect: c.connect, Scheduler: c.scheduler,
		UncleanAllowed: c.defaults.AllowsUncleanElection,
	})
	return b
}

func (c *cluster) start(id int32) *broker {
	b := c.register(id)
	return c.stand(b, b.session)
}

func (c *cluster) stop(b *broker) {
	if b.Controller != nil {
		b.Close()
	}
	must(c.tb, b.session.Close())
}

func (c *cluster) createTopic(name string, replicas ...[]int32) {
	_, err := znode.CreateTopic(c.tb.Context(), c.admin, znode.NewTopic{Name: name, Replicas: replicas})
	must(c.tb, err)
}

func (c *cluster) write(op store.Op) {
	_, err := c.admin.Multi(c.tb.Context(), op)
	must(c.tb, err)
}

func (c *cluster) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

// await returns once a condition on what the brokers have received holds.
func (c *cluster) await(condition func() bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for !condition() {
		c.changed.Wait()
	}
}

// take returns the requests that a broker has answered since the last call.
func (c *cluster) take(b *broker) (received []kmsg.Request) {
	c.locked(func() { received, b.received = b.received, nil })
	return received
}

func (c *cluster) leader(b *broker, topic string) (leader int32) {
	c.locked(func() { leader = b.leaders[kafka.Partition{Topic: topic}] })
	return leader
}

func (c *cluster) connect(to znode.Broker) controller.Link {
	c.mu.Lock()
	defer c.mu.Unlock()
	b := c.brokers[to.ID]
	b.hosts = append(b.hosts, to.Endpoints[0].Host)
	return link{c, b}
}

type link struct {
	c  *cluster
	to *broker
}

func (link) Close() {}

func (l link) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	var hold chan struct{}
	l.c.locked(func() {
		hold = l.to.hold
		l.to.inFlight++
	})
	if hold != nil {
		select {
		case <-hold:
		case <-ctx.Done():
		}
	}
	l.c.mu.Lock()
	defer l.c.mu.Unlock()
	l.to.inFlight--
	if l.to.unreachable || ctx.Err() != nil {
		l.to.failures++
		return nil, errors.New("no answer")
	}
	l.c.changed.Broadcast()
	return l.to.answer(req), nil
}

func (b *broker) answer(req kmsg.Request) kmsg.Response {
	b.received = append(b.received, req)
	switch req := req.(type) {
	case *kmsg.UpdateMetadataRequest:
		for _, topic := range req.TopicStates {
			for _, state := range topic.PartitionStates {
				b.leaders[kafka.Partition{Topic: topic.Topic, Index: state.Partition}] = state.Leader
			}
		}
	case *kmsg.StopReplicaRequest:
		resp := &kmsg.StopReplicaResponse{}
		for _, topic := range req.Topics {
			for _, state := range topic.PartitionStates {
				resp.Partitions = append(resp.Partitions, kmsg.StopReplicaResponsePartition{Topic: topic.Topic, Partition: state.Partition})
			}
		}
		return resp
	}
	return req.ResponseKind()
}
