package simulation

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// session is a process's client of the store. Its watches fire late, and it hears late of its own expiry.
type session struct {
	*embedded.Conn
	owner        *process
	registeredAt time.Time // zero while it has expired
	resume       chan struct{}
	renewing     sync.WaitGroup
	// writesLeft, if positive, counts down to the write of the controller whose reply never comes.
	writesLeft atomic.Int32
}

func newSession(owner *process) *session {
	s := &session{Conn: owner.tree.Connect(), owner: owner, resume: make(chan struct{})}
	s.OnSession(func(event store.SessionEvent) {
		if event == store.Expired {
			<-s.resume // before the broker's own callbacks
		}
	})
	return s
}

func (s *session) live() bool { return s != nil && !s.registeredAt.IsZero() }

// expire leaves the process unaware for a time, so a controller goes on as a zombie.
func (s *session) expire(unaware time.Duration) {
	s.registeredAt = time.Time{}
	s.renewing.Go(s.Expire)
	s.owner.later(unaware, "hears that its session has expired", func() {
		s.resume <- struct{}{}
		s.renewing.Wait() // until the broker has registered again
		s.registeredAt = time.Now()
	})
}

// Close leaves the session open, as a killed process does, until endSession.
func (s *session) Close() error {
	close(s.resume)
	s.renewing.Wait()
	return nil
}

func (n *machine) endSession() {
	if n.session != nil {
		n.must(n.session.Conn.Close())
		n.session = nil
	}
}

// Multi delays a broker's report about its storage, which would otherwise race with the request that led to it.
// For the same reason the roster of features is written after all else that happens in its instant.
func (s *session) Multi(ctx context.Context, ops ...store.Op) ([]store.Result, error) {
	if len(ops) > 0 && ops[0].Path == znode.RosterPath {
		time.Sleep(time.Duration(1 + s.owner.id))
	}
	if len(ops) == 1 && strings.HasPrefix(ops[0].Path, znode.LogDirEvents.Root+"/") && ops[0].Kind == store.OpCreate {
		due := make(chan struct{})
		s.delayed("reports its storage", func() { close(due) })()
		select {
		case <-due:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return s.Conn.Multi(ctx, ops...)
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
	return s.Conn.WatchData(ctx, path, s.delayed("sees "+path+watcher(), notify))
}

func (s *session) WatchChildren(ctx context.Context, path string, notify func()) (func(), error) {
	return s.Conn.WatchChildren(ctx, path, s.delayed("sees the children of "+path+watcher(), notify))
}

// watcher names the file that sets a watch. Events are put in order by name, and several parts of a broker watch the same node.
func watcher() string {
	_, file, _, _ := runtime.Caller(2)
	return " in " + filepath.Base(file)
}

func (s *session) delayed(name string, notify func()) func() {
	p := s.owner
	return func() { p.post(fmt.Sprint(p.id, " ", name), func() { p.later(p.latency(), name, notify) }) }
}
