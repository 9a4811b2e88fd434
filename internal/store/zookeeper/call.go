package zookeeper

import (
	"context"
	"errors"
	"net"

	"github.com/go-zookeeper/zk"

	"github.com/millrace-broker/millrace/internal/store"
)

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
