package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Level is one of the two sets of broker settings that the store holds.
type Level int8

// A broker's own settings win over the cluster's, and those over the static ones.
const (
	BrokerLevel  = Level(SourceBroker)
	ClusterLevel = Level(SourceCluster)
)

// WithStored returns b's static settings under those of the store, whose passwords must be decrypted. It always
// returns a Broker: each setting that cannot be used is reported and left out. The others stay in effect, because
// the static values behind them, such as a shorter retention, could lose data.
func (b *Broker) WithStored(own, cluster map[string]string) (*Broker, []error) {
	ownLayer, ownErrs := b.storedLayer(BrokerLevel, own)
	clusterLayer, clusterErrs := b.storedLayer(ClusterLevel, cluster)
	errs := slices.Concat(ownErrs, clusterErrs)
	next, err := resolve(b.over(ownLayer, clusterLayer)...)
	if err != nil {
		var conflicts []error
		next, conflicts = resolveAgreeing(b.over(), ownLayer, clusterLayer)
		errs = append(errs, conflicts...)
	}
	next.providers = b.providers
	return next, errs
}

// Inheriting returns b's static settings over other defaults, which [Broker.WithStored] keeps. Each must be one that
// can change live. Those that cannot be used are reported and left out.
func (b *Broker) Inheriting(defaults map[string]string) (*Broker, []error) {
	if len(defaults) == 0 {
		return b, nil
	}
	inherited, errs := b.storedLayer(ClusterLevel, defaults)
	inherited.source = SourceDefault
	next, err := resolve(b.layer(SourceStatic), inherited)
	if err != nil {
		return b, append(errs, err)
	}
	next.providers = b.providers
	return next, errs
}

// over returns a stack that ends in b's static settings and its inherited defaults.
func (b *Broker) over(stored ...layer) []layer {
	return append(stored, b.layer(SourceStatic), b.layer(SourceDefault))
}

func (b *Broker) storedLayer(level Level, settings map[string]string) (l layer, errs []error) {
	l = layer{int8(level), make(map[string]given, len(settings))}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if g, err := b.readDynamic(level, key, settings[key]); err != nil {
			errs = append(errs, err)
		} else {
			l.given[key] = g
		}
	}
	return l, errs
}

// resolveAgreeing adds one dynamic key at a time, for as long as any agrees with those before it.
func resolveAgreeing(base []layer, pending ...layer) (b *Broker, conflicts []error) {
	var stack []layer
	for _, l := range pending {
		stack = append(stack, layer{l.source, map[string]given{}})
	}
	stack = append(stack, base...)
	for progress := true; progress; {
		progress, conflicts = false, nil
		for i, l := range pending {
			for _, key := range sortedKeys(l.given) {
				stack[i].given[key] = l.given[key]
				if _, err := resolve(stack...); err != nil {
					delete(stack[i].given, key)
					conflicts = append(conflicts, fmt.Errorf("%s: %w", printable(key), err))
				} else {
					delete(l.given, key)
					progress = true
				}
			}
		}
	}
	b, _ = resolve(stack...) // this very stack has resolved before
	return b, conflicts
}

// Changed returns b as it would be if a request replaced the settings stored at one level with wanted. Only the
// keys that differ from stored are held to the rules, so that one left by another kind of broker blocks nothing.
// The error is an [*InvalidError].
func (b *Broker) Changed(level Level, stored, wanted map[string]string) (*Broker, error) {
	changed := layer{int8(level), map[string]given{}}
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		g, err := b.readDynamic(level, key, wanted[key])
		old, had := stored[key]
		untouched := had && old == wanted[key]
		if d := definitionOf(key); err == nil && !untouched && d != nil && !d.isSensitive() {
			err = checkSpelling(d, wanted[key]) // a Kafka broker may read the same node
		}
		if err == nil {
			changed.given[key] = g
		} else if !untouched {
			return nil, err
		}
	}
	own, cluster := changed, b.layer(SourceCluster)
	if level == ClusterLevel {
		own, cluster = b.layer(SourceBroker), changed
	}
	next, err := resolve(b.over(own, cluster)...)
	if err != nil {
		return nil, err
	}
	return next, b.checkSteps(next)
}

// layer returns the layer of one source, which may be empty.
func (b *Broker) layer(source int8) layer {
	for _, l := range b.layers {
		if l.source == source {
			return l
		}
	}
	return layer{source: source}
}

// readDynamic checks one stored setting. Only a password may refer to a config provider: DescribeConfigs would show
// any other value, and so let its caller read the broker's files.
func (b *Broker) readDynamic(level Level, key, text string) (given, error) {
	one := map[string]given{key: {text: strings.TrimSpace(text)}}
	if IsPassword(key) && len(b.providers) > 0 {
		if err := resolveReferences(one, b.providers); err != nil {
			return given{}, err
		}
	}
	err := checkDynamic(level, key, one[key])
	if err == nil && key == listenerSecurityProtocolMap.Key() {
		err = b.checkKeepsProtocols(key, one[key])
	}
	return one[key], err
}

// checkKeepsProtocols refuses a map that gives a listener another protocol, as Kafka does.
func (b *Broker) checkKeepsProtocols(key string, g given) error {
	protocols, _ := parseProtocolMap(g.text) // a malformed one keeps none
	for _, l := range b.Listeners() {
		if protocols[l.Name] != l.Protocol {
			return g.invalid(key, fmt.Sprintf("listener %s must stay %s while the broker runs", printable(l.Name), l.Protocol))
		}
	}
	return nil
}

var (
	// liveClassKeys are those that Kafka changes live. They may get the values that start-up would take.
	liveClassKeys = []string{"principal.builder.class", "ssl.engine.factory.class"}
	storeKeys     = []string{"ssl.keystore.*", "ssl.key.password", "ssl.truststore.*"}
)

// checkDynamic says why a key cannot have this text at this level. As in Kafka, a key that means nothing to the
// broker passes: it may be meant for a plug-in of another.
func checkDynamic(level Level, key string, g given) error {
	d := definitionOf(key)
	_, _, prefixed := cutListenerPrefix(key)
	switch lower := strings.ToLower(key); {
	case lower != key && isKnown(lower):
		return g.invalid(key, "write the key in lower case")
	case d == nil && !isKnown(key):
		return nil
	case d == nil && prefixed && findRefusal(key) == nil: // one of the many TLS and SASL keys that only Java needs
	case d == nil && matchesKey(liveClassKeys, key):
	case d == nil, d.scope == readOnly:
		return g.invalid(key, "cannot change while the broker runs; set it in the broker's file and restart")
	case prefixed && !d.perListener && d.section != withoutEffect:
		return g.invalid(key, "cannot differ between listeners; leave out the prefix")
	case d == SASLJAASConfig.def && strings.Count(key, ".") < strings.Count(listenerPrefix+"NAME.MECHANISM."+d.key, "."):
		return g.invalid(key, "counts for one mechanism only; put listener.name.NAME.MECHANISM. before "+d.key)
	case !prefixed && matchesAny(storeKeys, key):
		return g.invalid(key, "can change for one listener only; put listener.name.NAME. before the key")
	}
	if level == ClusterLevel && (d == nil || d.scope == perBroker) {
		return g.invalid(key, "cannot be set for the whole cluster; name a broker")
	}
	if d != nil && !d.isUnsetBy(g) {
		if _, err := d.read(key, g); err != nil {
			return err
		}
	}
	return checkRefused(map[string]given{key: g})
}

// definitionOf returns the setting that a key names, perhaps behind a listener and a SASL mechanism, or nil.
func definitionOf(key string) *definition {
	_, key, prefixed := cutListenerPrefix(key)
	if _, rest, _ := strings.Cut(key, "."); prefixed && brokerTable.byKey[key] == nil &&
		(strings.HasPrefix(rest, "sasl.") || rest == "connections.max.reauth.ms") {
		key = rest
	}
	return brokerTable.byKey[key]
}

// checkSteps holds a count of threads to between half and double of what it was. A Kafka broker that is asked for
// more than that ignores the whole node.
func (b *Broker) checkSteps(next *Broker) error {
	for _, s := range []Setting[int]{
		NumIOThreads, numNetworkThreads, BackgroundThreads, NumReplicaFetchers, NumRecoveryThreadsPerDataDir, LogCleanerThreads,
	} {
		if s.def.computed != nil && (!b.isSet(s.def) || !next.isSet(s.def)) {
			continue // tools cannot know our default
		}
		was, now := s.Of(b), s.Of(next)
		if low, high := max(was/2, 1), max(was*2, 1); now != was && (now < low || now > high) {
			return next.invalid(s.def, fmt.Sprintf("one step may at most halve or double it; use %d to %d", low, high))
		}
	}
	return nil
}

// IsPassword reports whether Kafka encrypts the value of a broker's key in the store.
func IsPassword(key string) bool {
	return slices.ContainsFunc([]string{
		"ssl.keystore.password", "ssl.key.password", "ssl.truststore.password", "sasl.jaas.config",
		"ssl.keystore.key", "ssl.keystore.certificate.chain", "ssl.truststore.certificates",
	}, func(name string) bool { return strings.HasSuffix(key, name) })
}

// Unknown returns, fit for a log, the dynamic keys that mean nothing to this broker.
func (b *Broker) Unknown() (keys []string) {
	for _, source := range []int8{SourceBroker, SourceCluster} {
		for _, key := range sortedKeys(b.layer(source).given) {
			if definitionOf(key) == nil && !isKnown(key) {
				keys = append(keys, printable(key))
			}
		}
	}
	return keys
}

// InheritedList returns the value of a list while a level does not set it. ok is false if the key is not a list.
func (b *Broker) InheritedList(level Level, key string) (text string, ok bool) {
	d := brokerTable.byKey[key]
	if d == nil || d.wireType != typeList {
		return "", false
	}
	below := slices.DeleteFunc(slices.Clone(b.layers), func(l layer) bool { return l.source <= int8(level) })
	from, g := (&Broker{layers: below, values: b.values}).supplier(d)
	return from.format(g.text), true
}

// InheritedTopicList is [Broker.InheritedList] for a topic's key.
func (b *Broker) InheritedTopicList(key string) (text string, ok bool) {
	d := topicTable.byKey[key]
	if d == nil || d.wireType != typeList {
		return "", false
	}
	items, _ := b.plainTopic.values[d.index].([]string)
	return strings.Join(items, ","), true
}
