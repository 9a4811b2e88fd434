package simulation

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/embedded"
)

// session is a process's client of the store. Its watches fire late, and it hears late of its own expiry.
type session struct {
	*embedded.Conn
	owner        *process
	registeredAt time.Time // zero while it has expired
	resume       chan struct{}
	// writesLeft, if positive, counts down to the write of the controller whose reply never comes.
	writesLeft atomic.Int32
}

func newSession(owner *process) *session {
	s := &session{Conn: owner.tree.Connect(), owner: owner, resume: make(chan struct{})}
	s.OnSession(func(event store.SessionEvent) {
		if event == store.Expired {
			select {
			case <-s.resume:
			case <-owner.ctx.Done():
			}
		}
	})
	return s
}

func (s *session) live() bool { return s != nil && !s.registeredAt.IsZero() }

// expire leaves the process unaware for a time, so a controller goes on as a zombie.
func (s *session) expire(unaware time.Duration) {
	p, renewed := s.owner, make(chan struct{})
	s.registeredAt = time.Time{}
	p.running.Go(func() { s.Expire(); close(renewed) })
	p.later(unaware, "hears that its session has expired", func() {
		p.controller.Resign()
		s.resume <- struct{}{}
		<-renewed
		p.register()
		p.controller.Rejoin()
	})
}

func (n *node) endSession() {
	if n.session != nil {
		n.must(n.session.Close())
		n.session = nil
	}
}

func (s *session) MultiEach(ctx context.Context, txns [][]store.Op) []store.Outcome {
	outcomes := s.Conn.MultiEach(ctx, txns)
	if s.writesLeft.Load() > 0 && s.writesLeft.Add(-1) == 0 {
		for i := range outcomes {
			outcomes[i] = store.Outcome{Err: store.ErrSessionExpired}
		}
	}
	return outcomes
}

func (s *session) WatchData(ctx context.Context, path string, notify func()) (func(), error) {
	return s.Conn.WatchData(ctx, path, s.delayed("sees "+path, notify))
}

func (s *session) WatchChildren(ctx context.Context, path string, notify func()) (func(), error) {
	return s.Conn.WatchChildren(ctx, path, s.delayed("sees the children of "+path, notify))
}

func (s *session) delayed(name string, notify func()) func() {
	p := s.owner
	return func() { p.post(fmt.Sprint(p.id, " ", name), func() { p.later(p.latency(), name, notify) }) }
}
