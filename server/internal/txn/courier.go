package txn

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/peer"
	"github.com/millrace-broker/millrace/server/internal/replica"
	"github.com/millrace-broker/millrace/server/internal/txn/ledger"
)

const (
	// maxRequestBytes bounds a batch of errands, unless one alone is larger.
	maxRequestBytes = 1 << 20
	// fieldBytes is at least what an errand, or a partition of one, takes in a request besides its name.
	fieldBytes = 24
)

var errUnanswered = errors.New("the broker's answer leaves the partition out")

// errand is what one transaction wants of one broker.
type errand struct {
	ctx        context.Context // once it ends, the errand is not worth sending
	id         string
	producer   ledger.Producer
	marker     batch.Marker // unused in a verification
	partitions ledger.Partitions

	// outcomes go with partitions, index for index, and may be read once done is closed.
	outcomes []error
	done     chan struct{}
}

func (e *errand) bytes() int {
	n := len(e.id) + fieldBytes
	for _, p := range e.partitions {
		n += len(p.Topic) + fieldBytes
	}
	return n
}

func (e *errand) answer(p engine.Partition, outcome error) {
	if i, asked := e.partitions.Index(p); asked {
		e.outcomes[i] = outcome
	}
}

func (e *errand) fail(err error) {
	e.outcomes = slices.Repeat([]error{err}, len(e.partitions))
}

// exchange sends errands of distinct transactions in one request, and gives them their answers.
type exchange func(ctx context.Context, broker kmsg.Requestor, errands []*errand) error

// courier carries one kind of errand to the brokers. Each has one request in
// flight, and what piles up meanwhile shares the next.
type courier struct {
	connect  func(broker int32) peer.Link
	exchange exchange
	closed   context.Context
	stop     context.CancelFunc
	running  sync.WaitGroup

	mu    sync.Mutex // a leaf; guards lanes and their queues
	lanes map[int32]*lane
}

type lane struct {
	queue []*errand
	wake  replica.Bell
}

func newCourier(connect func(int32) peer.Link, exchange exchange) *courier {
	c := &courier{connect: connect, exchange: exchange, lanes: map[int32]*lane{}}
	c.closed, c.stop = context.WithCancel(context.Background())
	return c
}

// send does not wait. The errand is done sooner or later, unless its ctx ends.
func (c *courier) send(broker int32, e *errand) {
	e.done = make(chan struct{})
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Err() != nil {
		e.fail(net.ErrClosed)
		close(e.done)
		return
	}
	l := c.lanes[broker]
	if l == nil {
		l = &lane{wake: replica.NewBell()}
		c.lanes[broker] = l
		c.running.Go(func() { c.serve(broker, l) })
	}
	l.queue = append(l.queue, e)
	l.wake.Ring()
}

func (c *courier) serve(broker int32, l *lane) {
	link := c.connect(broker)
	defer link.Close()
	for {
		closed := c.closed.Err() != nil // asked first: whatever was sent before is then in the queue
		switch errands := c.take(l); {
		case len(errands) > 0:
			c.deliver(link, errands)
		case closed:
			return
		default:
			select {
			case <-l.wake:
			case <-c.closed.Done():
			}
		}
	}
}

// take fills one request. Answers are keyed by transaction, so a second errand of one stays behind.
func (c *courier) take(l *lane) (errands []*errand) {
	c.mu.Lock()
	defer c.mu.Unlock()
	taken, bytes := map[string]bool{}, 0
	l.queue = slices.DeleteFunc(l.queue, func(e *errand) bool {
		if e.ctx.Err() != nil {
			return true
		}
		if taken[e.id] || bytes >= maxRequestBytes {
			return false
		}
		errands, taken[e.id], bytes = append(errands, e), true, bytes+e.bytes()
		return true
	})
	return errands
}

func (c *courier) deliver(link peer.Link, errands []*errand) {
	for _, e := range errands {
		e.fail(errUnanswered)
	}
	err := c.closed.Err()
	if err == nil {
		err = c.exchange(c.closed, link, errands)
	}
	for _, e := range errands {
		if err != nil {
			e.fail(err)
		}
		close(e.done)
	}
}

func (c *courier) close() {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.running.Wait()
}
