package config

import (
	"slices"
	"strings"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// InterBrokerProtocol returns what inter.broker.protocol.version stands for.
func (b *Broker) InterBrokerProtocol() kafka.Protocol { return b.protocol }

func (b *Broker) resolveProtocol() error {
	version := interBrokerProtocolVersion.Of(b)
	protocol, found := kafka.FindProtocol(version)
	switch {
	case precedes(version, kafka.OldestProtocol):
		return b.invalid(interBrokerProtocolVersion.def, "Millrace cannot speak a protocol older than "+kafka.OldestProtocol+
			"; first raise this to "+kafka.OldestProtocol+" or later on every Kafka broker, with a rolling restart")
	case !found:
		return b.invalid(interBrokerProtocolVersion.def, "Kafka has no such version; leave out the part from -IV on")
	case !protocol.FormatTwoOnly && precedes(logMessageFormatVersion.Of(b), "0.11.0"):
		return b.invalid(logMessageFormatVersion.def, "Kafka obeys this at inter.broker.protocol.version="+version+
			", but Millrace writes only format 2; first remove it from every Kafka broker, with a rolling restart")
	}
	b.protocol = protocol
	return nil
}

// precedes reports whether a valid Kafka version belongs to a release before the given one.
func precedes(version, release string) bool {
	number, _, _ := strings.Cut(version, "-")
	return slices.ContainsFunc(kafkaReleases[:slices.Index(kafkaReleases, release)], func(earlier string) bool {
		return strings.HasPrefix(number+".", earlier+".")
	})
}
