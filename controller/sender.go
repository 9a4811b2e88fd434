package controller

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/controller/internal/machine"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

const (
	resendDelay = 100 * time.Millisecond

	// maxBacklog bounds the queue of a broker that is registered but cannot be reached. Past it the
	// queue overflows: its replaceable requests are dropped, and the broker gets the whole state when it
	// answers again.
	maxBacklog = 1000
)

// senders has a sender for each live broker. Only the event loop calls its methods.
type senders struct {
	connect func(znode.Broker) Link
	timeout time.Duration
	log     *slog.Logger
	answers chan machine.Answer

	byBroker map[int32]*sender
	running  sync.WaitGroup
}

func newSenders(connect func(znode.Broker) Link, timeout time.Duration, log *slog.Logger) *senders {
	return &senders{connect: connect, timeout: timeout, log: log, answers: make(chan machine.Answer)}
}

func (all *senders) dispatch(ctx context.Context, output machine.Output) {
	if output.Brokers != nil {
		all.setBrokers(ctx, output.Brokers)
	}
	for _, envelope := range output.Envelopes {
		all.byBroker[envelope.To].enqueue(envelope)
	}
}

func (all *senders) setBrokers(ctx context.Context, brokers []znode.Broker) {
	live := make(map[int32]*sender, len(brokers))
	for _, b := range brokers {
		s := all.byBroker[b.ID]
		if s != nil && s.epoch == b.Epoch {
			delete(all.byBroker, b.ID)
			s.readdress(b)
		} else {
			s = all.start(ctx, b)
		}
		live[b.ID] = s
	}
	for _, gone := range all.byBroker {
		gone.cancel()
	}
	all.byBroker = live
}

func (all *senders) start(ctx context.Context, b znode.Broker) *sender {
	ctx, cancel := context.WithCancel(ctx)
	s := &sender{senders: all, epoch: b.Epoch, cancel: cancel, stopped: ctx.Done(), queued: sched.NewSignal(), broker: b}
	all.running.Go(func() { s.run(ctx) })
	return s
}

// endOverflow reports whether requests to a broker have been dropped, and stops dropping them.
func (all *senders) endOverflow(broker int32) bool {
	s := all.byBroker[broker]
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	overflowed := s.overflowed
	s.overflowed = false
	return overflowed
}

// delivery returns a function, for any goroutine, that waits until the brokers have answered what
// has been queued so far, or have turned out to be unreachable.
func (all *senders) delivery() (wait func(context.Context)) {
	var waits []func(context.Context)
	for _, s := range all.byBroker {
		if tried := s.mark(); tried != nil {
			waits = append(waits, func(ctx context.Context) {
				select {
				case <-tried:
				case <-s.stopped:
				case <-ctx.Done():
				}
			})
		}
	}
	return func(ctx context.Context) {
		for _, wait := range waits {
			wait(ctx)
		}
	}
}

func (all *senders) close() {
	all.setBrokers(context.Background(), nil)
	all.running.Wait()
}

// sender delivers requests to one registration of one broker, in order and one at a time.
type sender struct {
	senders *senders
	epoch   int64
	cancel  context.CancelFunc
	stopped <-chan struct{}
	queued  sched.Signal

	mu         sync.Mutex // A leaf, shared by the event loop and the sender's goroutine.
	broker     znode.Broker
	queue      []queuedRequest // The first is in flight.
	failing    bool            // The last attempt failed.
	overflowed bool
}

type queuedRequest struct {
	machine.Envelope
	tried chan struct{} // If not nil, closed once the request is answered or any attempt fails.
}

func (p *queuedRequest) release() {
	if p.tried != nil {
		close(p.tried)
		p.tried = nil
	}
}

func (s *sender) readdress(b znode.Broker) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broker = b
}

func (s *sender) enqueue(envelope machine.Envelope) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.overflowed || !envelope.Replaceable {
		s.queue = append(s.queue, queuedRequest{Envelope: envelope})
		s.queued.Raise()
	}
}

// mark returns the tried channel of the last request, or nil if there is nothing to wait for.
func (s *sender) mark() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) == 0 || s.failing {
		return nil
	}
	last := &s.queue[len(s.queue)-1]
	if last.tried == nil {
		last.tried = make(chan struct{})
	}
	return last.tried
}

func (s *sender) run(ctx context.Context) {
	var link Link
	var linked []znode.Endpoint
	defer func() {
		if link != nil {
			link.Close()
		}
	}()
	for ctx.Err() == nil {
		broker, req := s.first()
		if req == nil {
			select {
			case <-s.queued:
			case <-ctx.Done():
			}
			continue
		}
		if link == nil || !slices.Equal(linked, broker.Endpoints) {
			if link != nil {
				link.Close()
			}
			link, linked = s.senders.connect(broker), broker.Endpoints
		}
		s.attempt(ctx, link, broker, req)
	}
}

func (s *sender) first() (znode.Broker, kmsg.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) == 0 {
		return s.broker, nil
	}
	return s.broker, s.queue[0].Request
}

func (s *sender) attempt(ctx context.Context, link Link, broker znode.Broker, req kmsg.Request) {
	limited, cancel := context.WithTimeout(ctx, s.senders.timeout)
	resp, err := link.Request(limited, req)
	cancel()
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		first := s.failed()
		if first {
			s.senders.log.Warn("cannot reach a broker; will keep trying",
				"id", broker.ID, "request", kmsg.NameForKey(req.Key()), "error", err)
		}
		_ = sched.Sleep(ctx, resendDelay) // run finds out if it was cut short
		return
	}
	done, recovered := s.answered()
	defer done.release() // Last, so that whoever waits for it comes to the event loop after the answer.
	if recovered {
		s.senders.log.Info("reached a broker again", "id", broker.ID)
	}
	select {
	case s.senders.answers <- machine.Answer{Broker: broker.ID, BrokerEpoch: broker.Epoch, Request: req, Response: resp}:
	case <-ctx.Done():
	}
}

// failed notes a failed attempt, and reports whether the one before had succeeded.
func (s *sender) failed() (first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first = !s.failing
	if first {
		for i := range s.queue {
			s.queue[i].release()
		}
	}
	s.failing = true
	if len(s.queue) > maxBacklog && !s.overflowed {
		// The first stays, so that there is an answer to end the overflow.
		s.overflowed = true
		s.queue = slices.Concat(s.queue[:1], slices.DeleteFunc(s.queue[1:], func(p queuedRequest) bool { return p.Replaceable }))
	}
	return first
}

// answered removes and returns the first request, and reports whether the attempt before had failed.
func (s *sender) answered() (first queuedRequest, recovered bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first = s.queue[0]
	s.queue[0] = queuedRequest{}
	s.queue = s.queue[1:]
	recovered = s.failing
	s.failing = false
	return first, recovered
}
