package config

import (
	"fmt"
	"strings"
	"time"
)

// groupSetting is a setting that one group can have. If it has a fallback, it is a number between two of the broker's.
type groupSetting struct {
	*definition
	least, most *definition
	assign      func(g *Group, value any)
}

var (
	groupTable    = table{byKey: map[string]*definition{}}
	groupSettings []*groupSetting // by definition.index
)

// bounded adds a group setting that overrides one of the broker's. A time is a number of milliseconds.
func bounded[T int | time.Duration](from, least, most Setting[T], assign func(*Group, int64)) *groupSetting {
	s := groupOnly(strings.TrimPrefix(from.Key(), "group."), whole[int64](typeInt, minInt, maxInt), "", from.def.help, assign)
	s.fallback, s.least, s.most = from.def, least.def, most.def
	s.accepts = says("a whole number from `" + least.Key() + "` to `" + most.Key() + "`")
	return s
}

// groupOnly adds a group setting with a default of its own.
func groupOnly[T any](key string, k kind[T], standard, help string, assign func(*Group, T)) *groupSetting {
	s := &groupSetting{
		definition: define(&groupTable, key, k, standard, help),
		assign:     func(g *Group, value any) { assign(g, value.(T)) },
	}
	groupSettings = append(groupSettings, s)
	return s
}

// inherited returns the value for a group that does not set it.
func (s *groupSetting) inherited(b *Broker) any {
	if s.fallback != nil {
		return b.number(s.fallback)
	}
	value, _ := s.parse(s.standard) // a test holds that every default parses
	return value
}

// take returns the value that g stands for, or nil. For a number out of bounds it returns the nearest, and an error.
func (s *groupSetting) take(b *Broker, g given) (any, error) {
	if s.fallback == nil {
		return s.read(s.key, g)
	}
	least, most := b.number(s.least), b.number(s.most)
	value, err := s.parse(g.text)
	if err != nil {
		return nil, g.invalid(s.key, "use a whole number"+rangeText(least, most))
	}
	switch n := value.(int64); {
	case n < least:
		return least, g.invalid(s.key, fmt.Sprintf("use at least the broker's %s (%d)", s.least.key, least))
	case n > most:
		return most, g.invalid(s.key, fmt.Sprintf("use at most the broker's %s (%d)", s.most.key, most))
	}
	return value, nil
}

// checkInherited holds the broker's own value to the bounds, and blames a setting that the user gave.
func (s *groupSetting) checkInherited(b *Broker) error {
	if s.fallback == nil {
		return nil
	}
	for _, pair := range []struct{ low, high *definition }{{s.least, s.fallback}, {s.fallback, s.most}} {
		switch low, high := b.number(pair.low), b.number(pair.high); {
		case low <= high:
		case b.isSet(pair.low):
			return b.invalid(pair.low, fmt.Sprintf("use at most %s (%d), or raise that", pair.high.key, high))
		default:
			return b.invalid(pair.high, fmt.Sprintf("use at least %s (%d), or lower that", pair.low.key, low))
		}
	}
	return nil
}

// number returns the value of a count, or of a time in milliseconds.
func (b *Broker) number(d *definition) int64 {
	if span, isTime := b.values[d.index].(time.Duration); isTime {
		return span.Milliseconds()
	}
	return int64(b.values[d.index].(int))
}

func millis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }
