package kerberos

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oiweiwei/gokrb5.fork/v9/messages"
)

const (
	maxTickets = 4096
	// Logins to other servers are rare, so tickets are replaced early. One then has most of its life left when the
	// KDC goes down, and one for a key that the server has dropped is not used for long.
	renewalAge = time.Minute
	// maxRenewalWait is how long a login waits for the KDC if it can do without.
	maxRenewalWait = time.Second
	// renewalTimeout ends a renewal that no login waits for any longer.
	renewalTimeout = 15 * time.Second
	// failurePause keeps a broker that reconnects in a loop from flooding the KDC.
	failurePause = time.Second
)

// ticket is what the KDC has issued.
type ticket struct {
	sealed  messages.Ticket
	key     key
	expires time.Time
}

// ticketCache has a slot for each service.
type ticketCache struct {
	// failedAttempts picks the KDC to ask first, so that one that is down is passed over the next time.
	failedAttempts atomic.Uint32

	mu    sync.Mutex // a leaf; guards slots
	slots map[string]*ticketSlot
}

func (c *ticketCache) slot(service string) *ticketSlot {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.slots[service]; s != nil {
		return s
	}
	if c.slots == nil || len(c.slots) >= maxTickets {
		c.slots = map[string]*ticketSlot{}
	}
	c.slots[service] = &ticketSlot{turn: make(chan struct{}, 1)}
	return c.slots[service]
}

// ticketSlot holds the ticket for one service.
type ticketSlot struct {
	held atomic.Pointer[ticket]

	turn    chan struct{} // a lock that is held while the KDC is asked; guards the rest
	askAt   time.Time
	failure error // of the last attempt
}

// get returns a ticket that has not expired. If there is one already, a failure of fetch is of no consequence.
func (s *ticketSlot) get(ctx context.Context, fetch func(context.Context) (*ticket, error)) (*ticket, error) {
	if held := s.valid(); held != nil {
		s.renew(ctx, fetch)
		return s.held.Load(), nil
	}
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if held := s.valid(); held != nil {
		return held, nil
	}
	if s.failure != nil && time.Now().Before(s.askAt) {
		return nil, s.failure
	}
	t, err := fetch(ctx)
	switch {
	case err == nil:
		s.keep(t)
	case ctx.Err() == nil: // or else it says nothing about the next caller's chances
		s.failure, s.askAt = err, time.Now().Add(failurePause)
	}
	return t, err
}

func (s *ticketSlot) valid() *ticket {
	if t := s.held.Load(); t != nil && time.Now().Before(t.expires) {
		return t
	}
	return nil
}

// renew replaces the ticket if that is due and nobody else is at it. It leaves the login half of its time, and a KDC
// that takes longer still serves the next login.
func (s *ticketSlot) renew(ctx context.Context, fetch func(context.Context) (*ticket, error)) {
	select {
	case s.turn <- struct{}{}:
	default:
		return
	}
	if time.Now().Before(s.askAt) {
		<-s.turn
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() { <-s.turn }()
		detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewalTimeout)
		defer cancel()
		t, err := fetch(detached)
		if err != nil {
			t = s.held.Load()
		}
		s.keep(t)
	}()
	wait := maxRenewalWait
	if deadline, bounded := ctx.Deadline(); bounded {
		wait = min(wait, time.Until(deadline)/2)
	}
	select {
	case <-done:
	case <-time.After(wait):
	case <-ctx.Done():
	}
}

func (s *ticketSlot) keep(t *ticket) {
	s.held.Store(t)
	s.failure, s.askAt = nil, time.Now().Add(min(renewalAge, time.Until(t.expires)/2))
}
