package driver_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/controller/internal/driver"
	"github.com/millrace-broker/millrace/controller/internal/machine"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// cluster is a store, model brokers and at most one controller, all run from the test's goroutine.
type cluster struct {
	t       testing.TB
	ctx     context.Context
	tree    *embedded.Tree
	admin   store.Store
	brokers map[int32]*modelBroker // Live or not.
	lastID  byte

	deleteTopics, unclean bool

	seat    *embedded.Conn // Holds /controller.
	tap     *tappedStore
	machine *machine.Machine
	driver  *driver.Driver // Nil while there is no controller.
	woken   sched.Signal
	queues  map[int32]*queue

	transcript strings.Builder
}

// queue holds the requests for one life of a broker.
type queue struct {
	epoch     int64
	envelopes []machine.Envelope
}

func newCluster(tb testing.TB) *cluster {
	tb.Helper()
	tree := embedded.InMemory()
	c := &cluster{t: tb, ctx: tb.Context(), tree: tree, admin: tree.Connect(), brokers: map[int32]*modelBroker{}, deleteTopics: true}
	tb.Cleanup(func() { c.must(tree.Close()) })
	c.must(znode.CreateRoots(c.ctx, c.admin))
	return c
}

func (c *cluster) must(errs ...error) {
	c.t.Helper()
	if err := errors.Join(errs...); err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) printf(format string, args ...any) {
	fmt.Fprintf(&c.transcript, format+"\n", args...)
}

func (c *cluster) newID() kafka.TopicID {
	c.lastID++
	return kafka.TopicID{15: c.lastID + 1}
}

// start begins a new life of a broker, ending the present one if there is one.
func (c *cluster) start(id int32, says znode.Broker) {
	session, epoch := c.register(id, says)
	c.brokers[id] = newModelBroker(session, epoch, c.brokers[id])
	c.brokers[id].says = says
}

// greeted has a broker withdraw the report of an unclean stop, as it does once a controller has addressed it.
func (c *cluster) greeted(id int32) {
	if b := c.brokers[id]; b.says.LastStop == znode.StopUnclean {
		b.says.LastStop = znode.StopIntact
		c.must(znode.UpdateBroker(c.ctx, b.session, registration(id, b.says)))
	}
}

func registration(id int32, says znode.Broker) znode.Broker {
	says.ID = id
	says.Endpoints = []znode.Endpoint{{Listener: "PLAINTEXT", Host: "host" + strconv.Itoa(int(id)), Port: 9092, Protocol: "PLAINTEXT"}}
	return says
}

// renew gives a broker a new session without restarting it.
func (c *cluster) renew(id int32) {
	b := c.brokers[id]
	b.says.FirstEpoch = b.firstEpoch
	b.session, b.epoch = c.register(id, b.says)
}

func (c *cluster) register(id int32, says znode.Broker) (store.Store, int64) {
	c.kill(id)
	session := c.tree.Connect()
	epoch, err := znode.RegisterBroker(c.ctx, session, registration(id, says), 0)
	c.must(err)
	return session, epoch
}

func (c *cluster) kill(id int32) {
	if b := c.brokers[id]; b.live() {
		c.must(b.session.Close())
		b.session = nil
	}
}

func (c *cluster) createTopic(name string, replicas ...[]int32) error {
	_, err := znode.CreateTopic(c.ctx, c.admin, znode.NewTopic{Name: name, Replicas: replicas, ID: c.newID()})
	return err
}

// takeSeat wins an election, without telling the present controller.
func (c *cluster) takeSeat() znode.Term {
	if c.seat != nil {
		c.must(c.seat.Close())
	}
	c.seat = c.tree.Connect()
	term, won, err := znode.Elect(c.ctx, c.seat, 1)
	if c.must(err); !won {
		c.t.Fatal("the election was lost")
	}
	return term
}

// elect replaces the controller. What the old one had yet to send is lost.
func (c *cluster) elect() {
	c.resign()
	term := c.takeSeat()
	log := slog.New(slog.NewTextHandler(&c.transcript, &slog.HandlerOptions{
		Level: slog.LevelWarn,
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		},
	}))
	c.machine = machine.New(machine.Settings{
		Broker: 1, Epoch: term.Epoch, Listener: "PLAINTEXT", DeleteTopics: c.deleteTopics, NewTopicID: c.newID, Log: log,
		Protocol: latestProtocol, ElectionWait: time.Minute,
	})
	c.tap = &tappedStore{Store: c.admin, cluster: c, fence: term.Fence()}
	c.woken = sched.NewSignal()
	var err error
	c.driver, err = driver.Open(c.ctx, driver.Options{
		Store: c.tap, Term: term, Machine: c.machine, Wake: c.woken.Raise, Log: log,
		UncleanAllowed: func(overrides map[string]string) bool {
			value, set := overrides["unclean.leader.election.enable"]
			return value == "true" || !set && c.unclean
		},
	})
	c.must(err)
}

func (c *cluster) resign() {
	if c.driver != nil {
		c.driver.Close()
	}
	c.driver, c.queues = nil, nil
}

func (c *cluster) end(reason error) {
	c.printf("the term ends: %v", reason)
	c.resign()
}

// accept queues a controller's output, or ends its term. It reports whether the term goes on.
func (c *cluster) accept(output machine.Output, err error) bool {
	if err != nil {
		c.end(err)
		return false
	}
	if output.Brokers != nil {
		queues := map[int32]*queue{}
		for _, b := range output.Brokers {
			if queues[b.ID] = c.queues[b.ID]; queues[b.ID] == nil || queues[b.ID].epoch != b.Epoch {
				queues[b.ID] = &queue{epoch: b.Epoch}
			}
		}
		c.queues = queues
	}
	c.printRequests(output.Envelopes)
	for _, e := range output.Envelopes {
		c.checkStored(e.To, e.Request)
		c.queues[e.To].envelopes = append(c.queues[e.To].envelopes, e)
	}
	return true
}

func (c *cluster) persist() bool { return c.accept(c.driver.Persist(c.ctx)) }

// catchUp lets the controller see the store, and reports whether there was anything to see.
func (c *cluster) catchUp() bool {
	select {
	case <-c.woken:
		return c.driver != nil && c.accept(c.driver.CatchUp(c.ctx))
	default:
		return false
	}
}

// deliver gives a broker its next request, and reports whether there was one.
func (c *cluster) deliver(id int32) bool {
	q, b := c.queues[id], c.brokers[id]
	if q == nil || len(q.envelopes) == 0 || !b.live() || b.deaf {
		return false
	}
	req := q.envelopes[0].Request
	q.envelopes = q.envelopes[1:]
	if q.epoch == b.epoch {
		c.greeted(id)
	}
	c.machine.Answered(machine.Answer{Broker: id, BrokerEpoch: q.epoch, Request: req, Response: b.handle(req)})
	return c.persist()
}

// quiesce runs the controller and the brokers until neither has anything to do.
func (c *cluster) quiesce() {
	const maxRounds = 10_000
	for round, busy := 0, true; busy; round++ {
		if round == maxRounds {
			c.t.Fatal("the cluster does not come to rest")
		}
		busy = c.catchUp()
		for _, id := range slices.Sorted(maps.Keys(c.queues)) {
			busy = c.deliver(id) || busy
		}
	}
}

func (c *cluster) state(p kafka.Partition) (znode.State, bool) {
	states, _, err := znode.ReadStates(c.ctx, c.admin, []kafka.Partition{p})
	c.must(err)
	state, found := states[p]
	return state, found
}

// tappedStore records and checks the controller's writes, and can make them fail.
type tappedStore struct {
	store.Store
	cluster *cluster
	fence   store.Op
	txns    int

	crashAfter int  // If positive, the session expires at this transaction.
	loseReply  bool // The next transaction is applied, and then retried as after a lost connection.
}

func (s *tappedStore) Multi(context.Context, ...store.Op) ([]store.Result, error) {
	s.cluster.t.Fatal("a write went round the fence")
	return nil, nil
}

func (s *tappedStore) MultiEach(ctx context.Context, txns [][]store.Op) []store.Outcome {
	outcomes := make([]store.Outcome, len(txns))
	// The contract promises no order, so take the one that is least likely to work by luck.
	for i, ops := range slices.Backward(txns) {
		if first := ops[0]; first.Kind != s.fence.Kind || first.Path != s.fence.Path || first.Version != s.fence.Version {
			s.cluster.t.Fatalf("a transaction opens with %+v, not with the fence", first)
		}
		if s.txns++; s.crashAfter > 0 && s.txns >= s.crashAfter {
			outcomes[i].Err = store.ErrSessionExpired
			continue
		}
		outcomes[i] = s.apply(ctx, ops)
		if s.loseReply && outcomes[i].Err == nil {
			s.loseReply = false
			s.cluster.printf("(the reply is lost)")
			if _, err := s.Store.Multi(ctx, ops...); err != nil {
				outcomes[i] = store.Outcome{Err: fmt.Errorf("%w: %w", store.ErrMaybeApplied, err)}
			}
		}
	}
	return outcomes
}

func (s *tappedStore) apply(ctx context.Context, ops []store.Op) store.Outcome {
	c := s.cluster
	before := c.statesWrittenBy(ops)
	results, err := s.Store.Multi(ctx, ops...)
	if err != nil {
		c.printf("refused: %v", err)
		return store.Outcome{Err: err}
	}
	for _, op := range ops[1:] {
		c.printf("%s", strings.TrimSpace(fmt.Sprintf("%s %s %s", op.Kind, op.Path, op.Data)))
	}
	for p, after := range c.statesWrittenBy(ops) {
		previous, existed := before[p]
		c.checkStep(p, previous, existed, after)
	}
	return store.Outcome{Results: results}
}

func (c *cluster) statesWrittenBy(ops []store.Op) map[kafka.Partition]znode.State {
	var partitions []kafka.Partition
	for _, op := range ops {
		if parts := strings.Split(op.Path, "/"); op.Kind != store.OpDelete && len(parts) == 7 && parts[6] == "state" {
			partitions = append(partitions, c.parsePartition(parts[3]+"-"+parts[5]))
		}
	}
	states, _, err := znode.ReadStates(c.ctx, c.admin, partitions)
	c.must(err)
	return states
}

func (c *cluster) parsePartition(text string) kafka.Partition {
	topic, index, _ := strings.Cut(text, "-")
	return kafka.Partition{Topic: topic, Index: c.parseNumber(index)}
}

func (c *cluster) parseNumber(text string) int32 {
	n, err := strconv.ParseInt(text, 10, 32)
	c.must(err)
	return int32(n)
}

var latestProtocol, _ = kafka.FindProtocol("3.9")
