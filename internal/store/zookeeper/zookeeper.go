// Package zookeeper is the metadata store of a cluster: a client of an Apache
// ZooKeeper ensemble.
//
// It builds on go-zookeeper, and adds what a broker cannot do without: a
// chroot, contexts, retries, watches that stay armed, and sessions with a
// definite end. The library would slide into a new session by itself, queued
// writes and all, so each session has a library connection of its own.
//
// A [Store] is safe for concurrent use. It keeps nothing on disk.
package zookeeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/store"
)

// Options configure [Connect]. Only Connect is required.
type Options struct {
	// Connect is Kafka's zookeeper.connect: host:port pairs separated by
	// commas, and then an optional chroot path.
	Connect string
	// SessionTimeout is what to ask the servers for. The default is a broker's.
	SessionTimeout time.Duration
	// ConnectTimeout bounds one attempt on one server. The default, and the
	// most, is that server's share of the session time-out.
	ConnectTimeout time.Duration
	// MaxInFlight bounds the requests that await an answer. The default is a broker's.
	MaxInFlight int
	// TLS, if set, secures every connection, and Login proves who we are on each.
	TLS   *security.ClientTLS
	Login sasl.Mechanism
	// SetACL keeps those with another identity from changing new nodes, and from reading secret ones.
	SetACL bool
	// LeaveChroot keeps Connect from creating the chroot. Nothing is found under one that is missing.
	LeaveChroot bool
	// OnDialError, if set, hears why an attempt on a server has failed. It must not block.
	OnDialError func(error)
	Logger      *slog.Logger
}

// Store is a client of a ZooKeeper ensemble.
type Store struct {
	options  Options
	servers  []string
	chroot   string // "" or a path; every layer below deals in full paths
	watches  store.Watches
	sessions store.SessionCallbacks

	current atomic.Pointer[session] // between sessions, the one that is over
	alive   context.Context         // ends with Close
	stop    context.CancelCauseFunc
	running sync.WaitGroup // every goroutine of the store and its sessions
}

var _ store.Store = (*Store)(nil)

// Connect opens a session and creates the chroot if it is missing. While no
// server answers it logs that and goes on trying, until ctx ends. A refused
// login is an error.
func Connect(ctx context.Context, options Options) (*Store, error) {
	servers, chroot, err := parseConnect(options.Connect)
	if err != nil {
		return nil, fmt.Errorf("zookeeper.connect %q: %w", options.Connect, err)
	}
	options.SessionTimeout = cmp.Or(max(options.SessionTimeout, 0), config.ZookeeperSessionTimeout.Default())
	share := options.SessionTimeout / time.Duration(max(len(servers), 2))
	options.ConnectTimeout = min(cmp.Or(max(options.ConnectTimeout, 0), share), share)
	options.MaxInFlight = cmp.Or(max(options.MaxInFlight, 0), config.ZookeeperMaxInFlightRequests.Default())
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))

	s := &Store{options: options, servers: servers}
	s.alive, s.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	err = s.establish(ctx)
	if err == nil && chroot != "" && !options.LeaveChroot {
		err = store.EnsurePath(ctx, s, chroot)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("connecting to ZooKeeper at %s: %w", options.Connect, err), s.Close())
	}
	s.chroot = chroot
	s.running.Go(s.renewSessions)
	return s, nil
}

// establish makes a new session the current one.
func (s *Store) establish(ctx context.Context) error {
	for {
		next, err := openSession(ctx, s)
		if err == nil {
			s.current.Store(next)
			return nil
		}
		if !errors.Is(err, store.ErrSessionExpired) {
			return err
		}
		if err := sched.Sleep(ctx, maxDialPause); err != nil {
			return err
		}
	}
}

// renewSessions replaces each session that ends, until the store is closed.
func (s *Store) renewSessions() {
	for {
		ended := s.current.Load()
		<-ended.alive.Done()
		if s.alive.Err() != nil {
			return
		}
		s.sessions.Announce(store.Expired)
		<-ended.retired
		for err := s.establish(s.alive); err != nil; err = s.establish(s.alive) {
			if sched.Sleep(s.alive, maxDialPause) != nil {
				return
			}
			s.options.Logger.Warn("cannot open a new ZooKeeper session; trying again", "error", err)
		}
		s.current.Load().watcher.enqueue(s.watches.Subjects()...)
		s.sessions.Announce(store.Established)
	}
}

// Session implements [store.Store].
func (s *Store) Session() int64 { return s.current.Load().id }

// InContact implements [store.Store].
func (s *Store) InContact() bool {
	contact := &s.current.Load().dialer.contact
	return contact.silence() < contact.sessionTimeout()
}

// OnSession implements [store.Store].
func (s *Store) OnSession(f func(store.SessionEvent)) (cancel func()) { return s.sessions.Add(f) }

// Close implements [store.Store]. If no server is in reach, the ephemeral
// nodes stay until the session times out.
func (s *Store) Close() error {
	s.stop(store.ErrClosed)
	s.running.Wait()
	return nil
}
