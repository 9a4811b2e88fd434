package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/go-zookeeper/zk"

	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store"
)

// watcher turns ZooKeeper's one-time watches into lasting ones, for one
// session. A watch that has fired is set again before its callbacks run, so a
// change is either seen by the read that they cause or fires the new watch.
type watcher struct {
	session *session
	wake    sched.Signal

	mu sync.Mutex // a leaf; guards the maps
	// set holds the watches that ZooKeeper has or is being asked for. The
	// library keeps a channel for each request, so none is made twice.
	set map[store.Subject]*request
	due map[store.Subject]struct{} // to be armed again and notified
}

type request struct {
	done chan struct{}
	err  error
}

func newWatcher(s *session) *watcher {
	return &watcher{
		session: s,
		wake:    sched.NewSignal(),
		set:     make(map[store.Subject]*request),
		due:     make(map[store.Subject]struct{}),
	}
}

// observe notes the watches that an event has used up. It does not block.
func (w *watcher) observe(event zk.Event) {
	data, children := store.Subject{Path: event.Path}, store.Subject{Path: event.Path, Children: true}
	switch event.Type {
	case zk.EventNodeCreated:
		w.forget(data)
		w.enqueue(data, children)
	case zk.EventNodeDeleted:
		w.forget(data, children)
		w.enqueue(data, children)
	case zk.EventNodeDataChanged:
		w.forget(data)
		w.enqueue(data)
	case zk.EventNodeChildrenChanged:
		w.forget(children)
		w.enqueue(children)
	}
}

func (w *watcher) forget(subjects ...store.Subject) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, subject := range subjects {
		delete(w.set, subject)
	}
}

func (w *watcher) enqueue(subjects ...store.Subject) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, subject := range subjects {
		w.due[subject] = struct{}{}
	}
	w.wake.Raise()
}

// run serves the subjects that are due until the session ends. Whatever is due
// then is covered by the next session, which notifies every watch.
func (w *watcher) run() {
	s := w.session
	for s.await(s.alive, w.wake) == nil {
		w.mu.Lock()
		due := slices.Collect(maps.Keys(w.due))
		clear(w.due)
		w.mu.Unlock()
		due = slices.DeleteFunc(due, func(subject store.Subject) bool { return !s.owner.watches.Has(subject) })
		s.pipeline(len(due), func(i int) {
			if err := w.arm(s.alive, due[i]); err != nil && s.over() == nil {
				s.log.Error("cannot watch a znode; changes to it will be missed", "path", due[i].Path, "error", err)
			}
		})
		s.owner.watches.Notify(due...)
	}
}

// arm makes sure that the next change of subject causes an event.
func (w *watcher) arm(ctx context.Context, subject store.Subject) error {
	err := w.ensure(ctx, subject)
	if !errors.Is(err, store.ErrNoNode) {
		return err
	}
	// The children of a missing node cannot be watched. Watch for its creation,
	// and then look again in case that came too late.
	if err := w.ensure(ctx, store.Subject{Path: subject.Path}); err != nil {
		return err
	}
	for range 2 { // the first may join a request that was made before
		if err = w.ensure(ctx, subject); !errors.Is(err, store.ErrNoNode) {
			return err
		}
	}
	return nil
}

// ensure sets a watch in ZooKeeper unless it is set already.
func (w *watcher) ensure(ctx context.Context, subject store.Subject) error {
	w.mu.Lock()
	r := w.set[subject]
	if r == nil {
		r = &request{done: make(chan struct{})}
		w.set[subject] = r
		go w.send(subject, r) // others may join it, so it must outlive ctx
	}
	w.mu.Unlock()
	if err := w.session.await(ctx, r.done); err != nil {
		return err
	}
	return r.err
}

func (w *watcher) send(subject store.Subject, r *request) {
	defer close(r.done)
	s := w.session
	_, r.err = read(s.alive, s, func() (events <-chan zk.Event, err error) {
		if subject.Children {
			_, _, events, err = s.conn.ChildrenW(subject.Path)
		} else {
			_, _, events, err = s.conn.ExistsW(subject.Path)
		}
		return events, err
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	if r.err != nil && w.set[subject] == r {
		delete(w.set, subject)
	}
}

// WatchData implements [store.Store].
func (s *Store) WatchData(ctx context.Context, path string, notify func()) (cancel func(), err error) {
	return s.watch(ctx, path, false, notify)
}

// WatchChildren implements [store.Store].
func (s *Store) WatchChildren(ctx context.Context, path string, notify func()) (cancel func(), err error) {
	return s.watch(ctx, path, true, notify)
}

func (s *Store) watch(ctx context.Context, path string, children bool, notify func()) (cancel func(), err error) {
	if err := store.CheckPath(path); err != nil {
		return nil, err
	}
	// Registered first, so that a session that starts meanwhile arms it too.
	subject := store.Subject{Path: s.fullPath(path), Children: children}
	cancel = s.watches.Add(subject, notify)
	session := s.current.Load()
	if err = session.interruption(ctx); err == nil {
		err = session.watcher.arm(ctx, subject)
	}
	if err != nil {
		cancel()
		return nil, fmt.Errorf("watching znode %q: %w", path, err)
	}
	return cancel, nil
}
