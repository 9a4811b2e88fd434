package config

import "github.com/millrace-broker/millrace/internal/kafka"

// Broker is an immutable, validated snapshot of a broker's settings.
type Broker struct {
	layers []layer // highest precedence first
	values []any   // by definition.index; each has the type of its Setting

	providers map[string]provider // those that the static settings declare

	protocol   kafka.Protocol
	listeners  []Listener
	advertised []Listener
	quorum     Quorum
	prefixed   map[string]any // what listeners override, by whole key
	plainTopic *Topic         // shared by every topic without overrides
	plainGroup Group
}

// layer is a set of keys that DescribeConfigs reports under one source.
type layer struct {
	source int8
	given  map[string]given
}

// resolve builds the snapshot for a stack of layers. It reads nothing else, so a changed stack can be tried out
// before it is stored.
func resolve(layers ...layer) (*Broker, error) {
	b := &Broker{layers: layers, values: make([]any, len(brokerTable.all))}
	clustered := b.isSet(ZookeeperConnect.def) || b.isSet(processRoles.def)
	for _, d := range brokerTable.all {
		g, ok := b.lookUp(d)
		if !ok {
			g.text = d.defaultText(!clustered)
		}
		switch {
		case ok || g.text != "":
			value, err := d.read(d.key, g)
			if err != nil {
				return nil, err
			}
			b.values[d.index] = value
		case d.fallback != nil:
			b.values[d.index] = b.values[d.fallback.index]
		default:
			b.values[d.index] = d.zero
		}
	}
	b.fitRequestMemory()
	for _, step := range []func() error{
		b.checkRoles, b.resolveListeners, b.resolveQuorum, b.resolvePrefixed, b.resolveProtocol, b.checkID, b.checkLimits, b.checkTimes,
		b.resolveGroups,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	b.fitTLSConnections()
	b.plainTopic = b.newTopic()
	return b, nil
}

// lookUp returns the text of the highest layer that sets d.
func (b *Broker) lookUp(d *definition) (given, bool) {
	for _, l := range b.layers {
		if g, ok := l.given[d.key]; ok {
			return g, !d.isUnsetBy(g)
		}
	}
	return given{}, false
}

// isUnsetBy reports whether g is the empty text, which unsets a string that has no default.
func (d *definition) isUnsetBy(g given) bool {
	return g.text == "" && d.wireType == typeString && d.standard == ""
}

func (b *Broker) isSet(d *definition) bool {
	_, ok := b.lookUp(d)
	return ok
}

// supplier returns the definition, d or one of its fallbacks, that d's value comes from, and its text.
func (b *Broker) supplier(d *definition) (*definition, given) {
	for ; ; d = d.fallback {
		if g, ok := b.lookUp(d); ok {
			return d, g
		}
		if text := d.defaultText(b.Embedded()); text != "" || d.fallback == nil {
			return d, given{text: text}
		}
	}
}

// invalid blames the key that d's value comes from.
func (b *Broker) invalid(d *definition, reason string) error {
	d, g := b.supplier(d)
	return g.invalid(d.key, reason)
}

// fitRequestMemory keeps our bounded default from refusing a file that Kafka, with no bound, accepts.
func (b *Broker) fitRequestMemory() {
	if pool := QueuedMaxRequestBytes; !b.isSet(pool.def) {
		b.values[pool.def.index] = max(pool.Of(b), int64(SocketRequestMaxBytes.Of(b)))
	}
}

// Embedded reports whether the broker stands alone, with its metadata in the embedded store.
func (b *Broker) Embedded() bool { return ZookeeperConnect.Of(b) == "" && !b.OnQuorum() }

// ReplicationFitsCluster reports whether default.replication.factor is left at a default that a small cluster may lower.
func (b *Broker) ReplicationFitsCluster() bool {
	return !b.Embedded() && !b.isSet(DefaultReplicationFactor.def)
}

// LogDirsAreTemporary reports whether the logs are left to Kafka's default, which is in the temporary directory.
func (b *Broker) LogDirsAreTemporary() bool {
	return !b.Embedded() && !b.isSet(logDirs.def) && !b.isSet(logDir.def) && (b.IsBroker() || !b.isSet(metadataLogDir.def))
}

// LogDirs returns the log directories as the user wrote them. There is at least one.
func (b *Broker) LogDirs() []string { return logDirs.Of(b) }

// ConnectionOverrides returns the hosts, by name or address, that have a connection limit of their own.
func (b *Broker) ConnectionOverrides() map[string]int { return maxConnectionsPerIPOverrides.Of(b) }
