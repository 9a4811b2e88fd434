package servertest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/api"
	"github.com/millrace-broker/millrace/server/internal/network"
)

var errDisconnected = errors.New("disconnected by the test")

// Request is a kind of request, such as kmsg.Produce. Its value is Kafka's API key.
type Request = kmsg.Key

// Fault is what happens to the requests that [Cluster.Inject] picks.
type Fault struct {
	// Topic, if set, picks only the requests that touch it. Err is then the answer for that topic, and the rest is served.
	Topic string
	// Broker, if set, picks only the requests to it.
	Broker *Broker
	// Times is how many requests are picked, or 0 for all.
	Times int

	// Delay holds a request back, and with it those that follow on its connection.
	Delay time.Duration
	// Err, such as kerr.NotEnoughReplicas, is answered in place of doing what was asked.
	Err *kerr.Error
	// Disconnect closes the connection in place of that.
	Disconnect bool
}

// The requests whose handlers answer with whatever error an interceptor gives them: for one topic, or only as a whole.
var (
	failByTopic = []Request{
		kmsg.Produce, kmsg.Fetch, kmsg.ListOffsets, kmsg.Metadata, kmsg.OffsetCommit, kmsg.OffsetFetch,
		kmsg.TxnOffsetCommit, kmsg.CreateTopics, kmsg.DeleteTopics, kmsg.CreatePartitions, kmsg.DeleteRecords,
		kmsg.DescribeConfigs, kmsg.AlterConfigs, kmsg.IncrementalAlterConfigs, kmsg.DescribeTopicPartitions,
	}
	failWhole = []Request{
		kmsg.FindCoordinator, kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup, kmsg.DescribeGroups, kmsg.DeleteGroups,
		kmsg.OffsetDelete, kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.EndTxn,
	}
)

// Inject has a fault befall clients' requests of one kind, from now on. Replication is not affected.
// It fails the test if that kind cannot be picked by topic or given an error; any can be delayed or disconnected.
func (c *Cluster) Inject(request Request, fault Fault) *Injection {
	c.tb.Helper()
	c.do("inject into "+request.Name(), func(context.Context) error { return fault.check(request) })
	injection := &Injection{of: &c.faults, request: request, fault: fault, removed: make(chan struct{})}
	c.faults.mu.Lock()
	defer c.faults.mu.Unlock()
	c.faults.injections = append(c.faults.injections, injection)
	return injection
}

func (f *Fault) check(request Request) error {
	byTopic := slices.Contains(failByTopic, request)
	switch {
	case request.Request() == nil:
		return fmt.Errorf("%d is the key of no request", request)
	case f.Times < 0 || f.Delay < 0:
		return errors.New("a fault's Times and Delay cannot be negative")
	case f.Err != nil && f.Disconnect:
		return errors.New("a fault has Err or Disconnect, not both")
	case f.Topic != "" && !byTopic:
		return errors.New("this kind of request cannot be picked by Topic")
	case f.Err != nil && !byTopic && !slices.Contains(failWhole, request):
		return errors.New("this kind of request cannot be given an Err, only a Delay or Disconnect")
	}
	return nil
}

// actsOnArrival reports whether the fault needs nothing of the request's handler.
func (f *Fault) actsOnArrival() bool { return f.Topic == "" && f.Err == nil }

// Injection is a fault in force. Its methods may be called from any goroutine.
type Injection struct {
	of      *faults
	request Request
	fault   Fault
	removed chan struct{}
	hits    int // guarded by of.mu
}

// Hits returns how many requests the fault has picked.
func (i *Injection) Hits() int {
	i.of.mu.Lock()
	defer i.of.mu.Unlock()
	return i.hits
}

// Remove ends the fault, and the delays that it is causing. It is safe to repeat.
func (i *Injection) Remove() {
	i.of.mu.Lock()
	defer i.of.mu.Unlock()
	if at := slices.Index(i.of.injections, i); at >= 0 {
		i.of.injections = slices.Delete(i.of.injections, at, at+1)
		close(i.removed)
	}
}

// faults holds a cluster's injections, oldest first.
type faults struct {
	mu         sync.Mutex // a leaf
	injections []*Injection
}

// pick counts a hit for the oldest injection that matches and is not used up, and returns it, or nil.
func (f *faults) pick(matches func(*Injection) bool) *Injection {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, i := range f.injections {
		if (i.fault.Times == 0 || i.hits < i.fault.Times) && matches(i) {
			i.hits++
			return i
		}
	}
	return nil
}

func (f *faults) intercept(b *Broker) func(*network.Conn) api.Interceptor {
	return func(conn *network.Conn) api.Interceptor {
		if conn.Listener != clientListener {
			return nil
		}
		return &interceptor{faults: f, broker: b, conn: conn}
	}
}

// interceptor applies the faults to one connection.
type interceptor struct {
	faults *faults
	broker *Broker
	conn   *network.Conn

	request Request
	picked  []*Injection // for this request, which counts once however many partitions it names
}

func (n *interceptor) Begin(request Request) error {
	n.request, n.picked = request, n.picked[:0]
	return n.apply(func(f *Fault) bool { return f.actsOnArrival() })
}

func (n *interceptor) Check(topic string) error {
	return n.apply(func(f *Fault) bool { return !f.actsOnArrival() && (f.Topic == "" || f.Topic == topic) })
}

// apply lets the faults that concern this step act in turn, until one fails it.
func (n *interceptor) apply(concerns func(*Fault) bool) error {
	for _, i := range n.picked {
		if concerns(&i.fault) && i.fault.Err != nil {
			return i.fault.Err
		}
	}
	matches := func(i *Injection) bool {
		here := i.fault.Broker == nil || i.fault.Broker == n.broker
		return i.request == n.request && here && concerns(&i.fault) && !slices.Contains(n.picked, i)
	}
	for i := n.faults.pick(matches); i != nil; i = n.faults.pick(matches) {
		n.picked = append(n.picked, i)
		if err := n.act(i); err != nil {
			return err
		}
	}
	return context.Cause(n.conn.Context()) // what is left of a disconnected request must not be carried out
}

func (n *interceptor) act(i *Injection) error {
	select {
	case <-time.After(i.fault.Delay):
	case <-i.removed:
	case <-n.conn.Context().Done():
	}
	if i.fault.Disconnect {
		n.conn.End(errDisconnected)
	}
	if i.fault.Err != nil {
		return i.fault.Err
	}
	return nil
}
