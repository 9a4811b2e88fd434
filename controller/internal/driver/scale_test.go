package driver_test

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/controller/internal/machine"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// A topic this large takes several transactions, which the store may apply in any order.
func TestLargeTopic(t *testing.T) {
	const partitions, maxTxns = 1500, 10
	c := newCluster(t)
	c.run("start 1 2")
	c.run("elect")
	c.quiesce()
	expectFewTxns := func(event string, cause func()) {
		c.transcript.Reset()
		before := c.tap.txns
		cause()
		c.quiesce()
		if used := c.tap.txns - before; used < 2 || used > maxTxns || strings.Contains(c.transcript.String(), "refused") {
			t.Fatalf("%s took %d transactions; want 2 to %d, none refused", event, used, maxTxns)
		}
	}
	expectFewTxns("creation", func() { c.must(c.createTopic("t", slices.Repeat([][]int32{{1, 2}}, partitions)...)) })
	expectFewTxns("controlled shutdown", func() { c.run("shutdown 1") })
	for _, id := range []string{"1", "2"} {
		if requests := strings.Count(c.transcript.String(), "to ["+id+"]: LeaderAndIsr"); requests != 1 {
			t.Errorf("broker %s heard of the new leaders in %d batches", id, requests)
		}
	}
	c.checkAtRest()

	// One conflict must not fail the writes that were packed with it.
	c.run("start 1")
	c.quiesce()
	c.run(`write /brokers/topics/t/partitions/700/state {"version":1,"leader":2,"leader_epoch":1,"controller_epoch":1,"isr":[2]}`)
	c.run("kill 2")
	c.quiesce()
	c.checkAtRest()

	c.run("start 2")
	c.quiesce()
	c.run("crash-at 2")
	c.run("write /admin/delete_topics/t")
	if c.quiesce(); c.driver != nil {
		t.Fatal("the removal was meant to be interrupted")
	}
	c.run("elect")
	expectFewTxns("the rest of the deletion", func() {})
	if names, _ := znode.TopicNames(c.ctx, c.admin); len(names) > 0 {
		t.Errorf("topics left: %v", names)
	}
}

// The topic's node fits in the store, but not with a reassignment of every partition in it.
func TestReassignmentTooLargeToStore(t *testing.T) {
	const partitions = 90
	c := newCluster(t)
	c.run("start 1 2")
	c.run("elect")
	replicas := []int32{1}
	for id := range int32(1000) {
		replicas = append(replicas, 1_000_000+id)
	}
	c.must(c.createTopic("t", slices.Repeat([][]int32{replicas}, partitions)...))
	c.quiesce()
	request := "move"
	for index := range partitions {
		request += fmt.Sprintf(" t-%d 2", index)
	}
	c.transcript.Reset()
	c.run(request)
	c.quiesce()
	output := c.transcript.String()
	if refused := strings.Count(output, "UNKNOWN_SERVER_ERROR"); refused != partitions || !strings.Contains(output, store.ErrTooLarge.Error()) {
		t.Errorf("%d of %d partitions were refused, or the log does not say why", refused, partitions)
	}
	if c.driver == nil {
		t.Fatal("the term has ended")
	}
	c.checkAtRest()
}

func TestRequestsStayWithinFrameLimit(t *testing.T) {
	const topics, limit = 60_000, 17 << 20
	m := machine.New(machine.Settings{Broker: 1, Epoch: 1, Protocol: latestProtocol, Listener: "PLAINTEXT", Log: slog.New(slog.DiscardHandler)})
	m.BrokersRead([]znode.Broker{{ID: 1, Endpoints: []znode.Endpoint{{Listener: "PLAINTEXT"}}}})
	nodes := make([]znode.Topic, topics)
	states := map[kafka.Partition]znode.State{}
	for i := range nodes {
		nodes[i] = znode.Topic{
			Name: fmt.Sprintf("%0249d", i), ID: kafka.TopicID{1, byte(i), byte(i >> 8)},
			Partitions: map[int32]znode.Assignment{0: {Replicas: []int32{1}}},
		}
		states[kafka.Partition{Topic: nodes[i].Name}] = znode.State{Leader: 1, ISR: []int32{1}}
	}
	m.TopicsRead(nodes)
	m.StatesRead(m.Next().(machine.ReadStates), states, nil)
	if work := m.Next(); work != nil {
		t.Fatalf("unexpected %T", work)
	}
	broker, envelopes := newModelBroker(nil, 0, nil), m.Drain().Envelopes
	for _, e := range envelopes {
		if size := len(e.Request.AppendTo(nil)); size > limit {
			t.Errorf("a request has %d bytes", size)
		}
		broker.handle(e.Request)
	}
	if len(envelopes) != 5 || len(broker.replicas) != topics || len(broker.metadata) != topics {
		t.Errorf("%d requests told of %d replicas and %d partitions", len(envelopes), len(broker.replicas), len(broker.metadata))
	}
}
