package config

import (
	"slices"
	"strings"
)

// This file is about settings that one listener can override: listener.name.NAME.key, and for
// some listener.name.NAME.MECHANISM.key.

const listenerPrefix = "listener.name."

// cutListenerPrefix splits listener.name.NAME.rest.
func cutListenerPrefix(key string) (name, rest string, found bool) {
	if after, ok := strings.CutPrefix(key, listenerPrefix); ok {
		if name, rest, found = strings.Cut(after, "."); found {
			return name, rest, true
		}
	}
	return "", key, false
}

// perListener lets the setting be given with a listener's prefix.
func (s Setting[T]) perListener() Setting[T] {
	s.def.perListener = true
	return s
}

// overridden returns the setting that key overrides for one listener, or nil.
func overridden(key string) *definition {
	if d := definitionOf(key); d != nil && d.perListener && d.key != key {
		return d
	}
	return nil
}

func (b *Broker) resolvePrefixed() (err error) {
	b.prefixed = make(map[string]any)
	for _, l := range slices.Backward(b.layers) {
		for _, key := range sortedKeys(l.given) {
			if d := overridden(key); d != nil {
				if b.prefixed[key], err = d.read(key, l.given[key]); err != nil {
					return err
				}
			}
		}
	}
	return b.checkHTTPS()
}

// Prefixed returns the value that is given behind listener.name.PREFIX., if there is one.
func (s Setting[T]) Prefixed(b *Broker, prefix string) (value T, given bool) {
	value, given = b.prefixed[listenerPrefix+strings.ToLower(prefix)+"."+s.def.key].(T)
	return value, given
}

// For returns the listener's own value, or else the broker's.
func (s Setting[T]) For(b *Broker, listener string) T {
	if value, given := s.Prefixed(b, listener); given {
		return value
	}
	return s.Of(b)
}

// ForMechanism returns the value for one of a listener's SASL mechanisms, or else the listener's.
func (s Setting[T]) ForMechanism(b *Broker, listener, mechanism string) T {
	if value, given := s.Prefixed(b, listener+"."+mechanism); given {
		return value
	}
	return s.For(b, listener)
}
