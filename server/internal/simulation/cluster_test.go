package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

const (
	clusterSize = 7
	clientID    = 100
)

// placement gives each broker one partition, so that none has several to batch.
var placement = map[string][]int32{
	partition.Topic:            {0, 1, 2},
	metadata.TransactionsTopic: {3, 4},
	metadata.OffsetsTopic:      {5, 6},
}

// outages are the faults that cost a broker no data, and leave the partitions where they are.
var outages = []fault{
	{"is killed", 3, (*process).kill},
	{"shuts down", 2, (*process).shutDown},
	{"is paused", 2, (*process).pause},
	{"loses its session", 2, (*process).loseSession},
	{"asks for the preferred leaders", 2, (*process).electPreferred},
}

// cluster is a world with coordinators, and a client that judges it by its answers.
// The client runs on the test's goroutine: while it waits, the simulation steps.
type cluster struct {
	*world
	client  *process // with no broker in it
	links   map[int32]*link
	topicID kafka.TopicID // of the client's topic
	faulty  bool
}

// newCluster returns once every replica is in service. The settings are those of the client's topic.
func newCluster(w *world, settings map[string]string) *cluster {
	c := &cluster{world: w, client: &process{machine: &machine{world: w, id: clientID}}, links: map[int32]*link{}}
	c.client.ctx = w.t.Context()
	_, err := znode.ClusterID(w.t.Context(), w.admin, "simulated")
	w.must(err)
	compact := map[string]string{"cleanup.policy": "compact"}
	c.create(metadata.TransactionsTopic, compact)
	c.create(metadata.OffsetsTopic, compact)
	c.create(partition.Topic, settings)
	c.awaitLogs()
	return c
}

func (c *cluster) create(name string, settings map[string]string) {
	c.topicID[0]++
	c.note("topic %s is created with id %d", name, c.topicID[0])
	topic := znode.NewTopic{Name: name, ID: c.topicID, Replicas: [][]int32{placement[name]}, Config: settings}
	_, err := znode.CreateTopic(c.t.Context(), c.admin, topic)
	c.must(err)
}

// awaitLogs waits until each broker runs, and has the log of its partition.
func (c *cluster) awaitLogs() {
	c.await("every replica has a log", func() bool {
		for name, replicas := range placement {
			for _, id := range replicas {
				if p := c.nodes[id].process; p == nil || len(p.handlers.Engine.TopicLogs(name)) == 0 {
					return false
				}
			}
		}
		return true
	})
}

func (c *cluster) await(what string, done func() bool) {
	c.t.Helper()
	if !c.run(timeToRecover, done) {
		c.broken("%v have not been enough until %s", timeToRecover, what)
	}
}

// retry pauses between attempts until one returns nil.
func (c *cluster) retry(attempt func() error) {
	c.t.Helper()
	deadline := time.Now().Add(timeToRecover)
	for err := attempt(); err != nil; err = attempt() {
		if time.Now().After(deadline) {
			c.broken("for %v, %v", timeToRecover, err)
		}
		c.idle(200 * time.Millisecond)
	}
}

// idle lets up to limit pass.
func (c *cluster) idle(limit time.Duration) { c.run(c.upTo(limit), func() bool { return false }) }

// beginFaults troubles the network and the brokers, until endFaults.
func (c *cluster) beginFaults() {
	c.faulty, c.trouble = true, []int{0, 0, 2, 5}[c.rng.IntN(4)]
	c.every(2*time.Second+c.upTo(8*time.Second), "", func() bool {
		if c.faulty {
			c.inflict(outages, c.state(partition.Topic).Leader)
		}
		return c.faulty
	})
}

func (c *cluster) endFaults() {
	c.faulty, c.trouble, c.heldUp = false, 0, nil
	c.note("the faults end")
}

// state reads the store, which stands in for a client's Metadata and FindCoordinator requests.
func (c *cluster) state(topic string) znode.State {
	p := kafka.Partition{Topic: topic}
	states, _, err := znode.ReadStates(c.t.Context(), c.admin, []kafka.Partition{p})
	c.must(err)
	if state, found := states[p]; found {
		return state
	}
	return znode.State{Leader: znode.NoLeader}
}

// elect does what an operator would to have a replica of the client's topic lead it.
func (c *cluster) elect(id int32) {
	others := slices.DeleteFunc(slices.Clone(placement[partition.Topic]), func(other int32) bool { return other == id })
	c.retry(func() error {
		state := c.state(partition.Topic)
		if state.Leader == id {
			return nil
		}
		if p := c.nodes[id].process; p != nil && slices.Contains(state.ISR, id) {
			p.ask(reassignment(append([]int32{id}, others...)), p.electPreferred)
			c.idle(time.Second)
		}
		return errors.New("a replica cannot be made the leader")
	})
}

// send makes one attempt at a request, on the client's connection to the leader of a topic.
func (c *cluster) send(topic string, req kmsg.Request) (resp kmsg.Response, err error) {
	leader := c.state(topic).Leader
	if leader == znode.NoLeader {
		return nil, kerr.LeaderNotAvailable
	}
	if c.links[leader] == nil {
		c.links[leader] = c.client.linkTo(leader)
	}
	ctx, cancel := context.WithCancel(c.client.ctx)
	defer cancel()
	link, answered := c.links[leader], false
	go func() {
		resp, err = link.Request(ctx, req)
		c.post("the client has an answer", func() { answered = true })
	}()
	c.await(kmsg.NameForKey(req.Key())+" is answered", func() bool { return answered })
	return resp, err
}

// hasDeposedCoordinator reports whether a broker coordinates transactions without knowing that another has taken over.
func (c *cluster) hasDeposedCoordinator() bool {
	leader := c.state(metadata.TransactionsTopic).Leader
	return slices.ContainsFunc(c.nodes, func(n *machine) bool {
		if n.id == leader || n.process == nil {
			return false
		}
		hosted, err := n.process.handlers.Replicas.Partition(kafka.Partition{Topic: metadata.TransactionsTopic})
		if err == nil {
			_, err = hosted.Log(anyEpoch)
		}
		return err == nil
	})
}

// request repeats a request until it succeeds. The client is well-behaved, so an error that is not retriable is a fault.
// The exception is a write that a deposed coordinator may have been asked to verify: that has not heard of the transaction.
func request[R kmsg.Response](c *cluster, topic string, req kmsg.Request, codeOf func(R) int16) (answer R) {
	c.t.Helper()
	name := kmsg.NameForKey(req.Key())
	c.retry(func() error {
		mayBeDenied := topic != metadata.TransactionsTopic && c.hasDeposedCoordinator()
		resp, err := c.send(topic, req)
		if err != nil {
			return fmt.Errorf("%s fails: %w", name, err)
		}
		answer, _ = resp.(R)
		if err = kerr.ErrorForCode(codeOf(answer)); err == nil {
			return nil
		}
		denied := errors.Is(err, kerr.TransactionAbortable) || errors.Is(err, kerr.InvalidTxnState)
		if retriable := kerr.IsRetriable(err) || errors.Is(err, kerr.ConcurrentTransactions) || denied && mayBeDenied; !retriable {
			c.broken("%s is refused: %v", name, err)
		}
		return fmt.Errorf("%s is refused: %w", name, err)
	})
	return answer
}
