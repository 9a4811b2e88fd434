package security

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/millrace-broker/millrace/internal/config"
)

// Listeners is the security of all of a broker's listeners. Only Reload must not run beside itself.
type Listeners struct {
	byName   map[string]*atomic.Pointer[Listener]
	settings atomic.Pointer[[]config.ListenerSecurity] // the same listeners, in the same order, after every change
}

// NewListeners reads the files of every listener.
func NewListeners(all []config.ListenerSecurity) (*Listeners, error) {
	ls := &Listeners{byName: map[string]*atomic.Pointer[Listener]{}}
	for _, declared := range all {
		l, errs := LoadListener(declared)
		if errs != nil {
			return nil, errs[0]
		}
		ls.byName[declared.Name] = new(atomic.Pointer[Listener])
		ls.byName[declared.Name].Store(l)
	}
	ls.settings.Store(&all)
	return ls, nil
}

// Get returns what new connections of a listener use.
func (ls *Listeners) Get(name string) *Listener { return ls.byName[name].Load() }

// Validate returns why a listener could not work under next. A fault that it would meet under the
// present settings too, such as a file that has gone, does not stand in the way of other changes.
func (ls *Listeners) Validate(next []config.ListenerSecurity) error {
	for i, declared := range next {
		l := ls.Get(declared.Name)
		_, faults := l.successor(declared)
		for _, err := range faults {
			_, present := l.successor((*ls.settings.Load())[i])
			if !slices.ContainsFunc(present, func(old error) bool { return old.Error() == err.Error() }) {
				return err
			}
		}
	}
	return nil
}

// Reload reads the files again, under next. A listener keeps the logins or the certificates for which that fails.
func (ls *Listeners) Reload(next []config.ListenerSecurity) (failures error) {
	ls.settings.Store(&next)
	for _, declared := range next {
		l, errs := ls.Get(declared.Name).successor(declared)
		ls.byName[declared.Name].Store(l)
		failures = errors.Join(failures, errors.Join(errs...))
	}
	return failures
}

// Refresh does the background work of the mechanisms that is due, such as fetching keys. Call it every second or so.
func (ls *Listeners) Refresh(ctx context.Context, failed func(listener string, err error)) {
	var running sync.WaitGroup // so that a server that hangs does not hold up the work with others
	for name := range ls.byName {
		for _, r := range ls.Get(name).refreshers() {
			running.Go(func() {
				if err := r.refresh(ctx); err != nil && ctx.Err() == nil {
					failed(name, err)
				}
			})
		}
	}
	running.Wait()
}

func (l *Listener) refreshers() (all []refresher) {
	for _, m := range l.mechanisms {
		if r, ok := m.acceptor.(refresher); ok {
			all = append(all, r)
		}
	}
	if r, ok := l.login.(refresher); ok {
		all = append(all, r)
	}
	return all
}
