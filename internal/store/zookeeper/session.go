package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store"
)

// sentinelPath never exists: it is in ZooKeeper's reserved subtree. A watch on
// it means that the library always has one to restore, which [link] relies on.
const sentinelPath = "/zookeeper/millrace-sentinel"

// session is one ZooKeeper session, over any number of connections.
type session struct {
	owner   *Store
	log     *slog.Logger
	id      int64
	conn    *zk.Conn
	dialer  *dialer
	watcher *watcher
	slots   chan struct{} // holds a token per request in flight

	alive   context.Context // ends with the session, or with the store
	end     context.CancelCauseFunc
	retired chan struct{} // closed once no request of the session can take effect

	mu        sync.Mutex    // a leaf; guards connected
	connected chan struct{} // closed while there is a connection
}

// openSession returns once the session's server has caught up with the leader.
func openSession(ctx context.Context, owner *Store) (*session, error) {
	s := &session{
		owner:     owner,
		log:       owner.options.Logger,
		dialer:    newDialer(owner.options),
		slots:     make(chan struct{}, owner.options.MaxInFlight),
		retired:   make(chan struct{}),
		connected: make(chan struct{}),
	}
	s.alive, s.end = context.WithCancelCause(owner.alive)
	s.dialer.giveUp = s.end
	s.watcher = newWatcher(s)
	conn, events, err := zk.Connect(owner.servers, owner.options.SessionTimeout,
		zk.WithHostProvider(s.dialer), zk.WithDialer(s.dialer.dial),
		zk.WithEventCallback(s.observe), // the channel drops events
		zk.WithLogger(debugLogger{s.log}))
	if err != nil {
		s.end(err)
		return nil, err
	}
	s.conn = conn
	owner.running.Go(func() {
		s.live()
		for range events { // closed when the library's goroutines have ended
			continue
		}
	})
	owner.running.Go(s.watcher.run)

	s.id, err = read(ctx, s, func() (int64, error) {
		// A new session has seen no zxid, so a lagging server may have taken it.
		if _, err := conn.Sync("/"); err != nil {
			return 0, err
		}
		_, _, _, err := conn.ExistsW(sentinelPath)
		return conn.SessionID(), err
	})
	if err != nil {
		s.end(err)
		return nil, err
	}
	s.dialer.restoresWatches.Store(true)
	s.log.Info("opened a ZooKeeper session", "session", fmt.Sprintf("%#x", s.id),
		"server", conn.Server(), "timeout", s.dialer.contact.sessionTimeout())
	return s, nil
}

// observe runs on the library's goroutines, and must not block.
func (s *session) observe(event zk.Event) {
	if event.Type != zk.EventSession {
		s.watcher.observe(event)
		return
	}
	if event.State == zk.StateExpired {
		s.dialer.stop() // or the library would open a new session
		s.expire("the server says so")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch was, is := sched.IsClosed(s.connected), event.State == zk.StateHasSession; {
	case is && !was:
		close(s.connected)
	case was && !is:
		s.connected = make(chan struct{})
	}
}

// connection returns a channel that is closed once there is a connection.
func (s *session) connection() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.connected
}

func (s *session) expire(reason string) {
	if s.alive.Err() == nil {
		s.log.Warn("the ZooKeeper session has expired", "reason", reason)
	}
	s.end(store.ErrSessionExpired)
}

// live sees the session through to the closing of its connection.
func (s *session) live() {
	select {
	case <-s.connection():
		s.expireOnSilence()
	case <-s.alive.Done():
	}
	// If the whole ensemble was down, it still holds a session that we gave up
	// on. Closing it frees our ephemeral nodes a whole time-out sooner.
	select {
	case <-s.connection():
	case <-s.dialer.ctx.Done():
	case <-s.owner.alive.Done():
	}
	s.dialer.stop()
	if sched.IsClosed(s.connection()) {
		s.conn.Close()
	}
	s.dialer.hangUp()
	close(s.retired)
	s.conn.Close() // with no connection, this may idle for a second
}

// expireOnSilence returns when the session has ended. Only a server can say
// that it has expired, so a client that is cut off has to infer it. The extra
// third lets an ensemble restart.
func (s *session) expireOnSilence() {
	contact := &s.dialer.contact
	for {
		left := contact.sessionTimeout()*4/3 - contact.silence()
		if left <= 0 {
			s.expire(fmt.Sprint("no server has answered for ", contact.silence().Round(time.Millisecond)))
		}
		if sched.Sleep(s.alive, max(left, time.Millisecond)) != nil {
			return
		}
	}
}

// over returns why the session cannot be used, or nil.
func (s *session) over() error {
	if s.owner.alive.Err() != nil {
		return store.ErrClosed
	}
	return context.Cause(s.alive)
}

// await waits for c unless the call or the session ends first.
func (s *session) await(ctx context.Context, c <-chan struct{}) error {
	select {
	case <-c:
		return nil
	case <-ctx.Done():
	case <-s.alive.Done():
	}
	return s.interruption(ctx)
}

func (s *session) interruption(ctx context.Context) error {
	if err := s.over(); err != nil {
		return err
	}
	return ctx.Err()
}

// debugLogger takes the library's chatter.
type debugLogger struct{ log *slog.Logger }

func (d debugLogger) Printf(format string, args ...any) {
	d.log.Debug("ZooKeeper client", "says", fmt.Sprintf(format, args...))
}

// errLost is what an attempt fails with when it should be made again.
var errLost = errors.New("lost the connection to ZooKeeper")

// attempt makes one library call, which takes no context and so runs on a
// goroutine of its own. sent is false if the request cannot have left.
func attempt[T any](ctx context.Context, s *session, call func() (T, error)) (value T, sent bool, err error) {
	if err := s.await(ctx, s.connection()); err != nil {
		return value, false, err
	}
	select {
	case s.slots <- struct{}{}:
	case <-ctx.Done():
		return value, false, s.interruption(ctx)
	case <-s.alive.Done():
		return value, false, s.interruption(ctx)
	}
	if err := s.interruption(ctx); err != nil {
		<-s.slots
		return value, false, err
	}
	var answer T
	var failure error
	answered := make(chan struct{})
	go func() { // ends, at the latest, when the library connection is closed
		answer, failure = call()
		<-s.slots
		close(answered)
	}()
	if err := s.await(ctx, answered); err != nil {
		return value, true, err
	}
	return answer, true, s.translate(failure)
}

// read repeats a call that changes nothing until a server answers it.
func read[T any](ctx context.Context, s *session, call func() (T, error)) (T, error) {
	for {
		if value, _, err := attempt(ctx, s, call); !errors.Is(err, errLost) {
			return value, err
		}
	}
}

var translations = map[error]error{
	zk.ErrNoNode:                  store.ErrNoNode,
	zk.ErrNodeExists:              store.ErrNodeExists,
	zk.ErrBadVersion:              store.ErrBadVersion,
	zk.ErrNotEmpty:                store.ErrNotEmpty,
	zk.ErrNoChildrenForEphemerals: store.ErrEphemeralParent,
	zk.ErrNoAuth:                  store.ErrNoAuth,
	zk.ErrInvalidPath:             store.ErrInvalidPath,
	zk.ErrConnectionClosed:        errLost,
	zk.ErrNoServer:                errLost,
	zk.ErrClosing:                 errLost,
	zk.ErrSessionMoved:            errLost,
}

func (s *session) translate(err error) error {
	if errors.Is(err, zk.ErrSessionExpired) {
		s.expire("the server says so")
		return s.over()
	}
	if _, ok := errors.AsType[net.Error](err); ok {
		return errLost
	}
	if translated, ok := translations[err]; ok {
		return translated
	}
	return err
}
