package etcd

import (
	"bytes"
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store"
)

// WatchData implements [store.Store].
func (s *Store) WatchData(_ context.Context, path string, notify func()) (cancel func(), err error) {
	return s.watch(store.Subject{Path: path}, notify)
}

// WatchChildren implements [store.Store].
func (s *Store) WatchChildren(_ context.Context, path string, notify func()) (cancel func(), err error) {
	return s.watch(store.Subject{Path: path, Children: true}, notify)
}

// watch asks nobody, as the store hears of every change anyway.
func (s *Store) watch(subject store.Subject, notify func()) (cancel func(), err error) {
	if s.alive.Err() != nil {
		return nil, store.ErrClosed
	}
	if err := store.CheckPath(subject.Path); err != nil {
		return nil, err
	}
	return s.subjects.Add(subject, notify), nil
}

// follow passes on every change from a revision on, until the store is closed.
func (s *Store) follow(next int64) {
	for s.alive.Err() == nil {
		next = s.followVoter(next)
		_ = sched.Sleep(s.alive, retryPause) // The loop finds out.
	}
}

// followVoter returns the revision to go on from.
func (s *Store) followVoter(next int64) int64 {
	ctx, cancel := context.WithCancel(s.alive)
	defer cancel()
	stream, err := s.watches.Watch(ctx)
	if err != nil {
		return next
	}
	_ = stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{ // Recv fails too if this does.
		CreateRequest: &pb.WatchCreateRequest{Key: []byte(sessionPrefix), RangeEnd: []byte(sequencePrefix), StartRevision: next},
	}})
	for {
		news, err := stream.Recv()
		switch {
		case err != nil:
			return next
		case news.CompactRevision > 0: // What changed up to there is forgotten.
			s.subjects.Notify(s.subjects.Subjects()...)
			return news.CompactRevision + 1
		case news.Canceled:
			return next
		}
		for _, event := range news.Events {
			s.dispatch(event)
			next = event.GetKv().GetModRevision() + 1
		}
	}
}

func (s *Store) dispatch(event *mvccpb.Event) {
	key, deleted := event.GetKv().GetKey(), event.Type == mvccpb.Event_DELETE
	if !bytes.HasPrefix(key, []byte(nodePrefix)) {
		if current := s.current.Load(); deleted && bytes.Equal(key, sessionKey(current.id)) {
			current.end(store.ErrSessionExpired)
		}
		return
	}
	path, parent := splitKey(key)
	s.subjects.Notify(store.Subject{Path: path})
	if deleted || event.Kv.Version == 1 {
		s.subjects.Notify(store.Subject{Path: parent, Children: true}, store.Subject{Path: path, Children: true})
	}
}
