package share

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/peer"
)

const (
	// linksPerBroker is how many messages can be waiting for one broker's replicas. A connection serves one at a time.
	linksPerBroker = 8
	// fullMessage is the number of partitions and ranges at which a message takes no further request.
	fullMessage = 4096
)

// lane is the requests that one message can carry.
type lane struct {
	broker int32
	action Action
	group  string
}

// remotes sends requests to other brokers. Those that come while their lane's message is under way share the next.
type remotes struct {
	connect func(broker int32) peer.Link
	timeout time.Duration // after which a broker that is silent may well have a successor
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex               // a leaf; guards the fields below
	queues map[lane][]call          // each has a goroutine
	idle   map[int32]chan peer.Link // which dial when they are first used
}

func newRemotes(connect func(int32) peer.Link, timeout time.Duration) *remotes {
	r := &remotes{connect: connect, timeout: timeout, queues: map[lane][]call{}, idle: map[int32]chan peer.Link{}}
	r.ctx, r.stop = context.WithCancel(context.Background())
	return r
}

func (r *remotes) close() {
	r.mu.Lock()
	r.stop()
	r.mu.Unlock()
	r.running.Wait()
	for _, links := range r.idle {
		for len(links) > 0 {
			(<-links).Close()
		}
	}
}

func (r *remotes) send(broker int32, c call) {
	if !r.enqueue(lane{broker, c.Action, c.Group}, c) {
		c.done(failure(kerr.CoordinatorNotAvailable))
	}
}

func (r *remotes) enqueue(l lane, c call) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return false
	}
	links := r.idle[l.broker]
	if links == nil {
		links = make(chan peer.Link, linksPerBroker)
		for range linksPerBroker {
			links <- r.connect(l.broker)
		}
		r.idle[l.broker] = links
	}
	queue, served := r.queues[l]
	r.queues[l] = append(queue, c)
	if !served {
		r.running.Go(func() { r.serve(l, links) })
	}
	return true
}

func (r *remotes) serve(l lane, links chan peer.Link) {
	for more := true; more; {
		link := <-links
		var calls []call
		calls, more = r.take(l)
		r.exchange(link, calls)
		links <- link
	}
}

// take returns the calls for a lane's next message, in which no partition comes twice. It ends an empty lane.
func (r *remotes) take(l lane) (calls []call, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	queue := r.queues[l]
	if len(queue) == 0 {
		delete(r.queues, l)
		return nil, false
	}
	taken := map[kafka.PartitionID]bool{}
	n := 0
	for size := 0; n < len(queue) && size < fullMessage && !taken[queue[n].Partition]; n++ {
		taken[queue[n].Partition] = true
		size += 1 + len(queue[n].Ranges)
	}
	r.queues[l] = queue[n:]
	return queue[:n:n], true
}

func (r *remotes) exchange(link peer.Link, calls []call) {
	var requests []Request
	for _, c := range calls {
		if c.ctx.Err() == nil {
			requests = append(requests, c.Request)
		}
	}
	var results map[kafka.PartitionID]Result
	unanswered := errNoAnswer
	if len(requests) > 0 {
		ctx, cancel := context.WithTimeout(r.ctx, r.timeout)
		defer cancel()
		if resp, err := link.Request(ctx, encodeRequests(requests)); err != nil {
			unanswered = errcode.New(kerr.CoordinatorNotAvailable, "cannot reach the share coordinator: %v", err)
		} else {
			results = decodeResults(resp)
		}
	}
	for _, c := range calls {
		result, answered := results[c.Partition]
		if !answered {
			result = failure(unanswered)
		}
		c.done(result)
	}
}
