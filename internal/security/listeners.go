package security

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/millrace-broker/millrace/internal/config"
)

// Listeners is the security of all of a broker's listeners. Only Reload must not run beside itself.
type Listeners struct {
	byName   map[string]*atomic.Pointer[Listener]
	settings atomic.Pointer[config.Broker]
}

// NewListeners reads the files of every listener.
func NewListeners(cfg *config.Broker) (*Listeners, error) {
	ls := &Listeners{byName: map[string]*atomic.Pointer[Listener]{}}
	for _, declared := range cfg.SecuredListeners() {
		l, err := newListener(cfg, declared)
		if err != nil {
			return nil, err
		}
		ls.byName[declared.Name] = new(atomic.Pointer[Listener])
		ls.byName[declared.Name].Store(l)
	}
	ls.settings.Store(cfg)
	return ls, nil
}

// Get returns what new connections of a listener use.
func (ls *Listeners) Get(name string) *Listener { return ls.byName[name].Load() }

// Validate returns why a listener could not work under next. A fault that it would meet under the
// present settings too, such as a file that has gone, does not stand in the way of other changes.
func (ls *Listeners) Validate(next *config.Broker) error {
	for _, declared := range next.SecuredListeners() {
		l := ls.Get(declared.Name)
		_, faults := l.successor(next)
		for _, err := range faults {
			_, present := l.successor(ls.settings.Load())
			if !slices.ContainsFunc(present, func(old error) bool { return old.Error() == err.Error() }) {
				return err
			}
		}
	}
	return nil
}

// Reload reads the files again, under next. A listener keeps the logins or the certificates for which that fails.
func (ls *Listeners) Reload(next *config.Broker) (failures error) {
	ls.settings.Store(next)
	for _, declared := range next.SecuredListeners() {
		l, errs := ls.Get(declared.Name).successor(next)
		ls.byName[declared.Name].Store(l)
		failures = errors.Join(failures, errors.Join(errs...))
	}
	return failures
}
