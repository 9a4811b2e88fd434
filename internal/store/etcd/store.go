package etcd

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/millrace-broker/millrace/internal/store"
)

// farewellTime is how long Close tries to end the session.
const farewellTime = 2 * time.Second

// Options configure [Connect].
type Options struct {
	// Dial connects to a voter: if it can, to another than the time before.
	Dial           func(context.Context) (net.Conn, error)
	SessionTimeout time.Duration
	Holder         Holder
	// Logger is nil for no log.
	Logger *slog.Logger
}

// Store is a client of the quorum. It is safe for concurrent use, and keeps nothing on disk.
type Store struct {
	reader
	*link
	options  Options
	subjects store.Watches
	sessions store.SessionCallbacks

	current atomic.Pointer[session] // between sessions, the one that is over
	alive   context.Context         // ends with Close
	stop    context.CancelCauseFunc
	running sync.WaitGroup
	closing sync.Once
}

var _ store.Store = (*Store)(nil)

// Connect opens a session. It goes on trying until ctx ends.
func Connect(ctx context.Context, options Options) (*Store, error) {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	l, err := newLink(options.Dial)
	if err != nil {
		return nil, err
	}
	s := &Store{link: l, options: options}
	s.read = func(ctx context.Context, ranges []*pb.RequestOp) (*pb.TxnResponse, error) {
		return s.current.Load().read(ctx, ranges)
	}
	s.alive, s.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	first, err := openSession(ctx, s)
	if err != nil {
		s.stop(err)
		return nil, errors.Join(err, l.client.Close())
	}
	s.current.Store(first)
	s.running.Go(first.keepAlive)
	s.running.Go(s.renewSessions)
	s.running.Go(func() { s.follow(first.began + 1) })
	return s, nil
}

// renewSessions replaces each session that ends, until the store is closed.
func (s *Store) renewSessions() {
	for {
		ended := s.current.Load()
		<-ended.alive.Done()
		if s.alive.Err() != nil {
			return
		}
		s.options.Logger.Warn("the session with the quorum has expired")
		s.sessions.Announce(store.Expired)
		next, err := openSession(s.alive, s)
		if err != nil {
			return // which only Close brings about
		}
		s.running.Go(next.keepAlive)
		_ = s.revoke(next.alive, ended.id) // A lease can have run out, and not be gone yet.
		s.current.Store(next)
		s.subjects.Notify(s.subjects.Subjects()...)
		s.sessions.Announce(store.Established)
	}
}

// Session implements [store.Store].
func (s *Store) Session() int64 { return s.current.Load().id }

// InContact implements [store.Store].
func (s *Store) InContact() bool {
	current := s.current.Load()
	return current.alive.Err() == nil && time.Since(*current.renewed.Load()) < current.timeout
}

// OnSession implements [store.Store].
func (s *Store) OnSession(f func(store.SessionEvent)) (cancel func()) { return s.sessions.Add(f) }

// Close implements [store.Store]. Without a majority of voters, the ephemeral nodes stay until the session is ended in another way.
func (s *Store) Close() (err error) {
	s.closing.Do(func() {
		s.stop(store.ErrClosed)
		s.running.Wait()
		ctx, cancel := context.WithTimeout(context.Background(), farewellTime)
		defer cancel()
		_ = s.revoke(ctx, s.Session())
		err = s.client.Close()
	})
	return err
}
