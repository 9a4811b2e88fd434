package config

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// Sources are the places that static settings come from. Each overrides the one before it.
type Sources struct {
	File      string   // a server.properties; empty for none
	Environ   []string // as from os.Environ
	Overrides []string // key=value
	// OverrideOrigin is what messages call the Overrides, if not --override.
	OverrideOrigin string

	root string // stands in for that of the image's file system
}

// Load reads and validates a broker's settings. The warnings are about keys that have no effect; they are returned
// beside an error too. A setting that cannot be used gives an [*InvalidError].
func Load(from Sources) (*Broker, []string, error) {
	review := Examine(from)
	if review.Refused != nil {
		return nil, review.warnings(), review.Refused[0]
	}
	return review.Settings, review.warnings(), nil
}

// Examine is [Load] with every refusal, and not only the first.
func Examine(from Sources) *Review {
	l := &loader{given: make(map[string]given), overrideOrigin: from.overrideOrigin()}
	l.load(from)
	return &l.Review
}

type loader struct {
	Review
	given          map[string]given // by key, in lower case
	overrideOrigin string
	wantsQuorum    bool
}

func (l *loader) load(from Sources) {
	inImage := l.detectImage(from.Environ)
	if inImage && from.File == "" && exists(from.root, apacheFile) {
		from.File = filepath.Join(from.root, apacheFile)
	}
	if from.File != "" {
		l.refuse(l.addFile(from.File))
	}
	forJVM, javaLeft := l.addEnvironment(from.Environ)
	l.refuse(l.addOverrides(from))
	l.reportJVMVariables(from.Environ, forJVM, javaLeft)
	if l.Refused != nil {
		return
	}
	if inImage {
		l.addSecretFiles(filepath.Join(from.root, imageSecretsDir))
	}
	l.settleQuorumKeys(from.Environ)
	l.dropUnknown()
	providers := l.fillInReferences(from.Environ)
	l.sift(func() error { return checkRefused(l.given) })
	l.refuse(checkLegacyAddresses(l.given))
	if inImage {
		l.addImageDefaults(from.root)
	}
	l.reportIgnored()
	l.dropMalformed()
	addStrimziEnvironment(l.given, from.Environ)
	resolved := l.sift(func() (err error) {
		l.Settings, err = resolve(layer{SourceStatic, l.given})
		return err
	})
	if resolved {
		l.Settings.providers = providers
	}
	if l.Refused == nil {
		l.reportSurprises(l.Settings)
	}
}

func (l *loader) fillInReferences(environ []string) map[string]provider {
	providers, undeclared := declaredProviders(l.given, environ)
	l.refuse(undeclared)
	for _, key := range sortedKeys(l.given) {
		one := map[string]given{key: l.given[key]}
		switch err := resolveReferences(one, providers); {
		case err == nil:
			l.given[key] = one[key]
		case undeclared != nil: // which is the cause
			l.leaveOut(key)
		default:
			l.refuse(err)
		}
	}
	return providers
}

// dropMalformed judges each value by itself, before any is held against another.
func (l *loader) dropMalformed() {
	for _, key := range sortedKeys(l.given) {
		if d, g := cmp.Or(brokerTable.byKey[key], overridden(key)), l.given[key]; d != nil && !d.isUnsetBy(g) {
			_, err := d.read(key, g)
			l.refuse(err)
		}
	}
	l.leaveOutCompanions()
}

func (l *loader) set(key, text, origin string) {
	l.given[strings.ToLower(strings.TrimSpace(key))] = given{text: strings.TrimSpace(text), origin: origin}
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

func (l *loader) dropUnknown() {
	var confluents []string
	for _, key := range sortedKeys(l.given) {
		switch {
		case isKnown(key):
			continue
		case strings.HasPrefix(key, "confluent."):
			confluents = append(confluents, printable(key))
		case len(l.Notes) <= maxFindings:
			l.reportUnknown(key)
		}
		delete(l.given, key)
	}
	l.reportIgnoredKeys("they belong to Confluent's own broker", confluents)
}

func (l *loader) reportUnknown(key string) {
	origin, suggestion := l.given[key].origin, brokerSuggestion(key)
	if suggestion == "" && origin != l.overrideOrigin && !strings.Contains(key, ".") {
		// Nothing like a key: perhaps part of a secret, on a line that was meant to continue the one before.
		l.notef(Unknown, nil, "%s: this is no known setting, and is ignored", origin)
		return
	}
	l.notef(Unknown, []string{printable(key)}, "%s: unknown setting %s is ignored%s", origin, printable(key), suggestion)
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
		l.reportIgnoredKeys(ignoredGroups[i].because, found[&ignoredGroups[i]])
	}
}

func (l *loader) reportIgnoredKeys(because string, keys []string) {
	if keys != nil {
		l.notef(Ignored, keys, "ignored, because %s: %s", because, strings.Join(keys, ", "))
	}
}

// reportSurprises warns of valid settings that may not do what the user expects.
func (l *loader) reportSurprises(b *Broker) {
	if g, ok := l.given[ZookeeperConnect.Key()]; ok && b.Embedded() {
		l.warnf("%s: zookeeper.connect is empty, so this broker stands alone", g.origin)
	}
	if servers, chroot, _ := strings.Cut(ZookeeperConnect.Of(b), "/"); strings.Contains(chroot, ",") {
		l.warnf("%s: in zookeeper.connect all after the first slash is the chroot, as in Kafka: only %s is used, "+
			"and the cluster's data is under %s; list further servers before that slash, and keep the chroot as it is",
			l.given[ZookeeperConnect.Key()].origin, printable(servers), printable("/"+chroot))
	}
	if SASLJAASConfig.Of(b) != "" {
		l.warnf("%v", b.invalid(SASLJAASConfig.def, "has no effect without the prefix listener.name.NAME.MECHANISM."))
	}
	if b.Embedded() {
		for _, s := range []Setting[int]{DefaultReplicationFactor, MinInsyncReplicas, OffsetsTopicReplicationFactor,
			TransactionStateLogReplicationFactor, TransactionStateLogMinISR, ShareStateTopicReplicationFactor, ShareStateTopicMinISR} {
			if s.Of(b) > 1 {
				l.warnf("%v", b.invalid(s.def, "a broker that stands alone cannot meet this; use 1, or make it part of a cluster"))
			}
		}
	}
	for _, key := range sortedKeys(l.given) {
		if name, _, _ := cutListenerPrefix(key); overridden(key) != nil && !b.knowsListener(strings.ToUpper(name)) {
			l.notef(Ignored, []string{printable(key)}, "%s: %s is ignored, because no listener has that name",
				l.given[key].origin, printable(key))
		}
	}
}

func sortedKeys(m map[string]given) []string { return slices.Sorted(maps.Keys(m)) }

func (s Sources) overrideOrigin() string { return cmp.Or(s.OverrideOrigin, "--override") }

// CheckOverrides fails unless each override is a key=value.
func (s Sources) CheckOverrides() error {
	for i, override := range s.Overrides {
		if key, _, ok := strings.Cut(override, "="); !ok || strings.TrimSpace(key) == "" {
			// Not quoted: with the key missing, there is no telling whether it is a secret.
			return fmt.Errorf("%s number %d is not of the form key=value", s.overrideOrigin(), i+1)
		}
	}
	return nil
}

func (l *loader) addOverrides(from Sources) error {
	if err := from.CheckOverrides(); err != nil {
		return err
	}
	for _, override := range from.Overrides {
		key, text, _ := strings.Cut(override, "=")
		l.set(key, text, l.overrideOrigin)
	}
	return nil
}

type commandLineKey struct{}

// FromCommandLine tells a broker that is started under the returned context that its overrides were flags.
// Only millrace serve has a use for that, so it is no option in package server's API.
func FromCommandLine(ctx context.Context) context.Context {
	return context.WithValue(ctx, commandLineKey{}, true)
}

// IsFromCommandLine reports whether ctx comes from [FromCommandLine].
func IsFromCommandLine(ctx context.Context) bool { return ctx.Value(commandLineKey{}) != nil }
