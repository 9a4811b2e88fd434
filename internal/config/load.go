package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Sources are the places that static settings come from. Each overrides the one before it.
type Sources struct {
	File      string   // a server.properties; empty for none
	Environ   []string // as from os.Environ
	Overrides []string // key=value
}

// Load reads and validates a broker's settings. The warnings are about keys that have no effect; they are returned
// beside an error too. A setting that cannot be used gives an [*InvalidError].
func Load(from Sources) (*Broker, []string, error) {
	l := loader{given: make(map[string]given)}
	b, err := l.load(from)
	return b, l.warnings, err
}

type loader struct {
	given    map[string]given // by key, in lower case
	warnings []string
}

func (l *loader) load(from Sources) (*Broker, error) {
	if from.File != "" {
		if err := l.addFile(from.File); err != nil {
			return nil, err
		}
	}
	l.addEnvironment(from.Environ)
	if err := l.addOverrides(from.Overrides); err != nil {
		return nil, err
	}
	l.dropUnknown()
	providers, err := declaredProviders(l.given, from.Environ)
	if err != nil {
		return nil, err
	}
	if err := resolveReferences(l.given, providers); err != nil {
		return nil, err
	}
	if err := checkRefused(l.given); err != nil {
		return nil, err
	}
	l.reportIgnored()
	b, err := resolve(layer{SourceStatic, l.given})
	if err != nil {
		return nil, err
	}
	b.providers = providers
	l.reportSurprises(b)
	return b, nil
}

func (l *loader) set(key, text, origin string) {
	l.given[strings.ToLower(strings.TrimSpace(key))] = given{text: strings.TrimSpace(text), origin: origin}
}

// maxWarnings keeps the wrong file, given by mistake, from flooding the log.
const maxWarnings = 100

func (l *loader) warnf(format string, args ...any) {
	switch {
	case len(l.warnings) < maxWarnings:
		l.warnings = append(l.warnings, fmt.Sprintf(format, args...))
	case len(l.warnings) == maxWarnings:
		l.warnings = append(l.warnings, "further warnings about settings are left out")
	}
}

func (l *loader) addFile(path string) error {
	props, err := readProperties(path)
	if err != nil {
		return err
	}
	if len(props) == 0 {
		l.warnf("%s holds no settings", printable(path))
	}
	for _, p := range props {
		key, origin := strings.ToLower(p.key), fmt.Sprintf("%s:%d", printable(path), p.line)
		if earlier, ok := l.given[key]; ok && earlier.text != p.value && brokerTable.byKey[key] != nil {
			l.warnf("%s: %s is set again, which replaces the value at %s", origin, key, earlier.origin)
		}
		l.set(key, p.value, origin)
	}
	return nil
}

const overrideOrigin = "--override"

func (l *loader) addOverrides(overrides []string) error {
	for i, override := range overrides {
		key, text, ok := strings.Cut(override, "=")
		if !ok || strings.TrimSpace(key) == "" {
			// Not quoted: with the key missing, there is no telling whether it is a secret.
			return fmt.Errorf("--override number %d is not of the form key=value", i+1)
		}
		l.set(key, text, overrideOrigin)
	}
	return nil
}

func (l *loader) dropUnknown() {
	for _, key := range sortedKeys(l.given) {
		if isKnown(key) {
			continue
		}
		if len(l.warnings) <= maxWarnings {
			l.reportUnknown(key)
		}
		delete(l.given, key)
	}
}

func (l *loader) reportUnknown(key string) {
	origin, suggestion := l.given[key].origin, brokerSuggestion(key)
	if suggestion == "" && origin != overrideOrigin && !strings.Contains(key, ".") {
		// Nothing like a key: perhaps part of a secret, on a line that was meant to continue the one before.
		l.warnf("%s: this is no known setting, and is ignored", origin)
		return
	}
	l.warnf("%s: unknown setting %s is ignored%s", origin, printable(key), suggestion)
}

// isKnown reports whether key is acted on, ignored on purpose, or refused.
func isKnown(key string) bool {
	return brokerTable.byKey[key] != nil || overridden(key) != nil || isProviderKey(key) ||
		findRefusal(key) != nil || findIgnored(key) != nil
}

// reportIgnored gives one warning for each reason to ignore keys.
func (l *loader) reportIgnored() {
	found := make(map[*ignoredGroup][]string)
	for _, key := range sortedKeys(l.given) {
		if group := findIgnored(key); group != nil && l.given[key].text != "" {
			found[group] = append(found[group], printable(key))
		}
	}
	for i := range ignoredGroups {
		if keys := found[&ignoredGroups[i]]; keys != nil {
			l.warnf("ignored, because %s: %s", ignoredGroups[i].because, strings.Join(keys, ", "))
		}
	}
}

// reportSurprises warns of valid settings that may not do what the user expects.
func (l *loader) reportSurprises(b *Broker) {
	if g, ok := l.given[ZookeeperConnect.Key()]; ok && b.Embedded() {
		l.warnf("%s: zookeeper.connect is empty, so this broker stands alone", g.origin)
	}
	if SASLJAASConfig.Of(b) != "" {
		l.warnf("%v", b.invalid(SASLJAASConfig.def, "has no effect without the prefix listener.name.NAME.MECHANISM."))
	}
	if b.Embedded() {
		for _, s := range []Setting[int]{DefaultReplicationFactor, MinInsyncReplicas, OffsetsTopicReplicationFactor,
			TransactionStateLogReplicationFactor, TransactionStateLogMinISR} {
			if s.Of(b) > 1 {
				l.warnf("%v", b.invalid(s.def, "a broker that stands alone cannot meet this; use 1, or set zookeeper.connect"))
			}
		}
	}
	for _, key := range sortedKeys(l.given) {
		if name, _, _ := cutListenerPrefix(key); overridden(key) != nil && !hasListener(b.listeners, strings.ToUpper(name)) {
			l.warnf("%s: %s is ignored, because no listener has that name", l.given[key].origin, printable(key))
		}
	}
}

func sortedKeys(m map[string]given) []string { return slices.Sorted(maps.Keys(m)) }
