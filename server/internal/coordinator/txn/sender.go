package txn

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/coordinator/txn/ledger"
	"github.com/millrace-broker/millrace/server/internal/peer"
)

const (
	// maxRequestBytes bounds a batch of calls, unless one alone is larger.
	maxRequestBytes = 1 << 20
	// fieldBytes is at least what a call, or a partition of one, takes in a request besides its name.
	fieldBytes = 24
)

var errUnanswered = errors.New("the broker's answer leaves the partition out")

// call is what one transaction wants of one broker.
type call struct {
	ctx        context.Context // once it ends, the call is not worth sending
	id         string
	producer   ledger.Producer
	marker     batch.Marker // this and v2 are unused in a verification or an addition
	v2         bool
	partitions ledger.Partitions

	// outcomes go with partitions, index for index, and may be read once done is closed.
	outcomes []error
	done     chan struct{}
}

func (c *call) bytes() int {
	n := len(c.id) + fieldBytes
	for _, p := range c.partitions {
		n += len(p.Topic) + fieldBytes
	}
	return n
}

// answer passes over what was not asked, as for a nil call.
func (c *call) answer(topic string, index int32, code int16) {
	if c == nil {
		return
	}
	if i, asked := c.partitions.Index(kafka.Partition{Topic: topic, Index: index}); asked {
		c.outcomes[i] = kerr.ErrorForCode(code)
	}
}

func (c *call) fail(err error) {
	c.outcomes = slices.Repeat([]error{err}, len(c.partitions))
}

// exchange sends calls of distinct transactions in one request, and gives them their answers.
type exchange func(ctx context.Context, broker kmsg.Requestor, calls []*call) error

// sender sends one kind of call to the brokers. Each has one request in
// flight, and what piles up meanwhile shares the next.
type sender struct {
	connect  func(broker int32) peer.Link
	exchange exchange
	closed   context.Context
	stop     context.CancelFunc
	running  sync.WaitGroup

	mu    sync.Mutex // a leaf; guards lanes and their queues
	lanes map[int32]*lane
}

type lane struct {
	queue []*call
	wake  sched.Signal
}

func newSender(connect func(int32) peer.Link, exchange exchange) *sender {
	s := &sender{connect: connect, exchange: exchange, lanes: map[int32]*lane{}}
	s.closed, s.stop = context.WithCancel(context.Background())
	return s
}

// send does not wait. The call is done sooner or later, unless its ctx ends.
func (s *sender) send(broker int32, c *call) {
	c.done = make(chan struct{})
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed.Err() != nil {
		c.fail(net.ErrClosed)
		close(c.done)
		return
	}
	l := s.lanes[broker]
	if l == nil {
		l = &lane{wake: sched.NewSignal()}
		s.lanes[broker] = l
		s.running.Go(func() { s.serve(broker, l) })
	}
	l.queue = append(l.queue, c)
	l.wake.Raise()
}

func (s *sender) serve(broker int32, l *lane) {
	link := s.connect(broker)
	defer link.Close()
	for {
		closed := s.closed.Err() != nil // asked first: whatever was sent before is then in the queue
		switch calls := s.take(l); {
		case len(calls) > 0:
			s.deliver(link, calls)
		case closed:
			return
		default:
			select {
			case <-l.wake:
			case <-s.closed.Done():
			}
		}
	}
}

// take fills one request. Answers are keyed by transaction, so a second call of one stays behind.
func (s *sender) take(l *lane) (calls []*call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken, bytes := map[string]bool{}, 0
	l.queue = slices.DeleteFunc(l.queue, func(c *call) bool {
		if c.ctx.Err() != nil {
			return true
		}
		if taken[c.id] || bytes >= maxRequestBytes {
			return false
		}
		calls = append(calls, c)
		taken[c.id] = true
		bytes += c.bytes()
		return true
	})
	return calls
}

func (s *sender) deliver(link peer.Link, calls []*call) {
	for _, c := range calls {
		c.fail(errUnanswered)
	}
	err := s.closed.Err()
	if err == nil {
		err = s.exchange(s.closed, link, calls)
	}
	for _, c := range calls {
		if err != nil {
			c.fail(err)
		}
		close(c.done)
	}
}

func (s *sender) close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.running.Wait()
}
