package config

import "time"

// Setting is a broker setting whose value has type T.
type Setting[T any] struct{ def *definition }

// Of returns the setting's value in b. It is cheap enough to call for every request.
func (s Setting[T]) Of(b *Broker) T { return b.values[s.def.index].(T) }

// IsSet reports whether b has a value under the setting's own key.
func (s Setting[T]) IsSet(b *Broker) bool { return b.isSet(s.def) }

// Key returns the name that users know the setting by.
func (s Setting[T]) Key() string { return s.def.key }

// Default returns the value that a broker in a cluster has if nothing is set. The setting must have a default of its own.
func (s Setting[T]) Default() T {
	value, _ := s.def.parse(s.def.defaultText(false)) // a test holds that every default parses
	return value.(T)
}

// TopicSetting is a topic setting whose value has type T.
type TopicSetting[T any] struct{ def *definition }

// Of returns the setting's value in t: the topic's own, or else the broker's.
func (s TopicSetting[T]) Of(t *Topic) T { return t.values[s.def.index].(T) }

// Key returns the name that users know the setting by.
func (s TopicSetting[T]) Key() string { return s.def.key }

// definition is a declaration with its Go type erased, so that all fit in one table.
type definition struct {
	index   int // in its table, and in the values of a snapshot
	section section
	key     string
	help    string
	scope   scope

	perListener bool // a listener may override it

	wireType wireType
	unit     time.Duration // of a time; otherwise zero
	accepts  func() string
	parse    func(text string) (any, error)
	zero     any // the value when there is neither text nor fallback

	standard string        // the default; empty for none
	embedded string        // the default without ZooKeeper, where it differs
	kafkas   string        // Kafka's default, where ours differs
	computed func() string // finds the default on this machine; standard then only describes it
	fallback *definition   // the broker setting that supplies the value when this one has none
}

// defaultText returns the text that stands in when the user gives none, or "".
func (d *definition) defaultText(embedded bool) string {
	switch {
	case d.computed != nil:
		return d.computed()
	case shares[d.key].percent > 0:
		return d.fittedDefault()
	case embedded && d.embedded != "":
		return d.embedded
	}
	return d.standard
}

// scope says where Kafka's protocol lets a setting be changed while the broker runs.
type scope int8

const (
	readOnly scope = iota
	perBroker
	clusterWide // and per broker
)

// section is a heading of the manual.
type section string

// table holds the definitions of one kind of resource. It is filled during package initialization and then only read.
// Go initializes a variable after those that it mentions, so a fallback always comes before its users.
type table struct {
	all   []*definition
	byKey map[string]*definition
}

var (
	brokerTable = table{byKey: make(map[string]*definition, 160)}
	topicTable  = table{byKey: make(map[string]*definition, 40)}
)

func define[T any](t *table, key string, k kind[T], standard, help string) *definition {
	var zero T
	d := &definition{
		index: len(t.all), key: key, help: help, standard: standard,
		wireType: k.wireType, unit: k.unit, accepts: k.accepts, zero: zero,
		parse: func(text string) (any, error) { return k.parse(text) },
	}
	t.all = append(t.all, d)
	t.byKey[key] = d
	return d
}

// declare adds a broker setting. An empty default means that there is none.
func declare[T any](in section, key string, k kind[T], standard, help string) Setting[T] {
	d := define(&brokerTable, key, k, standard, help)
	d.section = in
	return Setting[T]{d}
}

// embedded gives the default for a broker without ZooKeeper.
func (s Setting[T]) embedded(text string) Setting[T] {
	s.def.embedded = text
	return s
}

// kafkas records Kafka's default, for a setting where ours departs from it.
func (s Setting[T]) kafkas(text string) Setting[T] {
	s.def.kafkas = text
	return s
}

// computed makes the default depend on the machine.
func (s Setting[T]) computed(text func() string) Setting[T] {
	s.def.computed = text
	return s
}

// orElse names the setting whose value applies while this one is not set.
func (s Setting[T]) orElse(other Setting[T]) Setting[T] {
	s.def.fallback = other.def
	return s
}

func (s Setting[T]) dynamic(where scope) Setting[T] {
	s.def.scope = where
	return s
}

// declareTopic adds a topic setting that has no counterpart on the broker.
func declareTopic[T any](key string, k kind[T], standard, help string) TopicSetting[T] {
	return TopicSetting[T]{define(&topicTable, key, k, standard, help)}
}

// inherit adds a topic setting that overrides a broker setting, whose type, range and help text it shares.
func inherit[T any](key string, from Setting[T]) TopicSetting[T] {
	parent := from.def
	d := define(&topicTable, key, kind[T]{wireType: parent.wireType, unit: parent.unit, accepts: parent.accepts}, "", parent.help)
	d.parse, d.fallback = parent.parse, parent
	return TopicSetting[T]{d}
}

// within gives a topic setting another range than the broker's.
func (s TopicSetting[T]) within(k kind[T]) TopicSetting[T] {
	s.def.accepts = k.accepts
	s.def.parse = func(text string) (any, error) { return k.parse(text) }
	return s
}
