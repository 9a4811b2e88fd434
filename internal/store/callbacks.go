package store

import (
	"maps"
	"slices"
	"sync"
)

// SessionCallbacks holds what a store's users have registered for session events, in order. The zero value is empty.
// It is safe for concurrent use, and holds no lock during a call, so a callback may register or cancel another.
type SessionCallbacks struct {
	mu   sync.Mutex // a leaf
	list []*func(SessionEvent)
}

// Add registers f until cancel is called.
func (s *SessionCallbacks) Add(f func(SessionEvent)) (cancel func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.list = append(s.list, &f)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.list = without(s.list, &f)
	}
}

// Announce calls each callback in turn.
func (s *SessionCallbacks) Announce(event SessionEvent) {
	s.mu.Lock()
	list := s.list
	s.mu.Unlock()
	for _, f := range list {
		(*f)(event)
	}
}

// Subject is what a watch observes: a node's data, or its set of children.
type Subject struct {
	Path     string
	Children bool
}

// Watches holds watch callbacks by subject. The zero value is empty, and it is as safe as [SessionCallbacks].
type Watches struct {
	mu        sync.Mutex // a leaf
	bySubject map[Subject][]*func()
}

// Add registers notify until cancel is called.
func (w *Watches) Add(subject Subject, notify func()) (cancel func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.bySubject == nil {
		w.bySubject = make(map[Subject][]*func())
	}
	w.bySubject[subject] = append(w.bySubject[subject], &notify)
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if rest := without(w.bySubject[subject], &notify); len(rest) > 0 {
			w.bySubject[subject] = rest
		} else {
			delete(w.bySubject, subject)
		}
	}
}

// Has reports whether anyone watches subject.
func (w *Watches) Has(subject Subject) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.bySubject[subject]) > 0
}

// Subjects returns everything that is watched.
func (w *Watches) Subjects() []Subject {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Keys(w.bySubject))
}

// Notify calls the callbacks of each subject.
func (w *Watches) Notify(subjects ...Subject) {
	for _, subject := range subjects {
		w.mu.Lock()
		list := w.bySubject[subject]
		w.mu.Unlock()
		for _, notify := range list {
			(*notify)()
		}
	}
}

// without copies, because a caller may be ranging over list.
func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(slices.Clone(list), func(other T) bool { return other == item })
}
