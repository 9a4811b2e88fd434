package config

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Entry is one setting as DescribeConfigs reports it.
type Entry struct {
	Name      string
	Value     *string // nil if the setting has neither a value nor a default
	Source    int8
	ReadOnly  bool
	Sensitive bool
	Type      int8
	Doc       string
	Synonyms  []Synonym // every value that could apply, the one that does first
}

// Synonym is a value that a setting has, or would have if those before it were removed.
type Synonym struct {
	Name   string
	Value  *string
	Source int8
}

// Where a value comes from, as DescribeConfigs numbers it.
const (
	SourceTopic   int8 = 1
	SourceBroker  int8 = 2 // stored for this broker
	SourceCluster int8 = 3 // stored for every broker
	SourceStatic  int8 = 4 // the file, the environment or an override
	SourceDefault int8 = 5
	SourceGroup   int8 = 8
)

// Describe returns every broker setting, ordered by name. As in Kafka, an entry holds the value of its own key:
// log.retention.ms has none while only log.retention.hours is set.
// Keys that have a listener's prefix, or mean nothing to this broker, are among them if they are set.
func (b *Broker) Describe() []Entry {
	entries := describe(&brokerTable, func(d *definition, e *Entry) {
		e.ReadOnly = d.scope == readOnly
		e.Synonyms = b.synonyms(d)
		candidates := b.candidates(d)
		if len(candidates) == 0 {
			return
		}
		first := candidates[0]
		switch {
		case d == QueuedMaxRequestBytes.def: // its default may have grown
			e.Value, e.Source = new(strconv.FormatInt(QueuedMaxRequestBytes.Of(b), 10)), first.Source
		case d == MaxConnections.def: // and this one's may have shrunk
			e.Value, e.Source = new(strconv.Itoa(MaxConnections.Of(b))), first.Source
		case first.Name == d.key, d == BrokerID.def, d.fallback == logMessageTimestampDifferenceMax.def:
			// Kafka gives the latter a default of their own, and tools expect a number.
			e.Value, e.Source = first.Value, first.Source
		}
	})
	for key := range b.undeclaredKeys() {
		entries = append(entries, b.describeGiven(key))
	}
	slices.SortFunc(entries, compareEntries)
	return entries
}

// DescribeCluster returns the settings that are stored for every broker, ordered by name.
func (b *Broker) DescribeCluster() (entries []Entry) {
	alone := &Broker{layers: []layer{b.layer(SourceCluster)}, values: b.values}
	for _, key := range sortedKeys(alone.layers[0].given) {
		e := alone.describeGiven(key)
		e.Synonyms = e.Synonyms[:1]
		entries = append(entries, e)
	}
	return entries
}

func (b *Broker) undeclaredKeys() map[string]bool {
	keys := map[string]bool{}
	for _, l := range b.layers {
		for key := range l.given {
			if brokerTable.byKey[key] == nil && (l.source != SourceStatic || strings.HasPrefix(key, listenerPrefix)) {
				keys[key] = true
			}
		}
	}
	return keys
}

// describeGiven describes a key that some layer sets. One of unknown type may be a secret, and is treated as such.
func (b *Broker) describeGiven(key string) Entry {
	d := definitionOf(key)
	e := Entry{Name: key, Sensitive: d == nil || d.isSensitive() || IsPassword(key)}
	for _, l := range b.layers {
		if g, ok := l.given[key]; ok && e.Sensitive {
			e.Synonyms = append(e.Synonyms, Synonym{key, nil, l.source})
		} else if ok {
			e.Synonyms = append(e.Synonyms, Synonym{key, new(g.text), l.source})
		}
	}
	e.Value, e.Source = e.Synonyms[0].Value, e.Synonyms[0].Source
	if d != nil {
		e.Type, e.Doc, e.ReadOnly = int8(d.wireType), d.help, d.scope == readOnly
	}
	if d != nil && d.key != key {
		e.Synonyms = append(e.Synonyms, b.synonyms(d)...)
	}
	return e
}

func (d *definition) isSensitive() bool { return d.wireType == typePassword || IsPassword(d.key) }

// shown returns text as DescribeConfigs may report it.
func (d *definition) shown(text string) *string {
	if d.isSensitive() {
		return nil
	}
	return &text
}

func compareEntries(a, b Entry) int { return strings.Compare(a.Name, b.Name) }

// Describe returns every topic setting, ordered by name.
func (t *Topic) Describe() []Entry {
	return describe(&topicTable, func(d *definition, e *Entry) {
		if d.fallback == nil {
			e.Value = new(d.standard)
		} else {
			e.Synonyms = t.broker.synonyms(d.fallback)
			from, g := t.broker.supplier(d.fallback)
			e.Value = new(from.inMillis(from.format(g.text)))
		}
		if len(e.Synonyms) > 0 {
			e.Source = e.Synonyms[0].Source
		}
		if text, ok := t.overrides[d.key]; ok {
			e.Value, e.Source = new(d.format(text)), SourceTopic
			e.Synonyms = slices.Insert(e.Synonyms, 0, Synonym{d.key, e.Value, SourceTopic})
		}
	})
}

func describe(t *table, fill func(*definition, *Entry)) []Entry {
	entries := make([]Entry, len(t.all))
	for i, d := range t.all {
		entries[i] = Entry{Name: d.key, Source: SourceDefault, Type: int8(d.wireType), Doc: d.help, Sensitive: d.isSensitive()}
		fill(d, &entries[i])
	}
	slices.SortFunc(entries, compareEntries)
	return entries
}

// synonyms lists the candidates as Kafka does: only if d's own key has one. So a topic's retention.ms counts as a
// default while only log.retention.hours is set, and tools that copy whatever is not a default leave it out.
func (b *Broker) synonyms(d *definition) []Synonym {
	list := b.candidates(d)
	if d.fallback == logMessageTimestampDifferenceMax.def { // in Kafka these have a default of their own
		list = slices.DeleteFunc(list, func(s Synonym) bool { return s.Name != d.key })
		return append(list, Synonym{d.key, new(maxLongText), SourceDefault})
	}
	if len(list) == 0 || list[0].Name != d.key {
		return nil
	}
	return list
}

// candidates returns every value that could apply to d, the one that does first.
func (b *Broker) candidates(d *definition) []Synonym {
	var list []Synonym
	for ; d != nil; d = d.fallback {
		for _, l := range b.layers {
			if g, ok := l.given[d.key]; ok && b.isSet(d) {
				list = append(list, Synonym{d.key, d.shown(d.format(g.text)), l.source})
			}
		}
		if text := d.defaultText(b.Embedded()); text != "" {
			list = append(list, Synonym{d.key, d.shown(text), SourceDefault})
		}
	}
	return list
}

// format returns valid text as Kafka would print its value.
func (d *definition) format(text string) string {
	if d.wireType == typeInt || d.wireType == typeShort || d.wireType == typeLong {
		n, _ := strconv.ParseInt(text, 10, 64) // not d.parse, which saturates times
		return strconv.FormatInt(n, 10)
	}
	value, _ := d.parse(text)
	switch v := value.(type) {
	case bool:
		return strconv.FormatBool(v)
	case float64:
		return formatDouble(v)
	case string:
		return v
	case []string:
		return strings.Join(v, ",")
	}
	return text
}

// inMillis converts formatted text from d's unit, if that is a coarser one.
func (d *definition) inMillis(text string) string {
	if d.unit <= time.Millisecond {
		return text
	}
	n, _ := strconv.ParseInt(text, 10, 64)
	return strconv.FormatInt(max(n*d.unit.Milliseconds(), -1), 10)
}

// formatDouble prints f as Java does: 0.5, 1.0, 1.0E7.
func formatDouble(f float64) string {
	notation := byte('f')
	if size := math.Abs(f); size != 0 && (size < 1e-3 || size >= 1e7) {
		notation = 'E'
	}
	number, exponent, scientific := strings.Cut(strconv.FormatFloat(f, notation, -1, 64), "E")
	if !strings.Contains(number, ".") {
		number += ".0"
	}
	if !scientific {
		return number
	}
	power, _ := strconv.Atoi(exponent)
	return number + "E" + strconv.Itoa(power)
}
