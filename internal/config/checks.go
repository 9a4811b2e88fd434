package config

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// This file holds the rules that tie one broker setting to another. Those for listeners are in listener.go.

func (b *Broker) checkID() error {
	id, generated := BrokerID.Of(b), BrokerIDGenerationEnable.Of(b)
	switch {
	case b.isSet(nodeID.def) && nodeID.Of(b) != id:
		return b.invalid(nodeID.def, fmt.Sprintf("differs from broker.id (%d); set only one of them", id))
	case generated && !b.OnQuorum() && id > ReservedBrokerMaxID.Of(b):
		return b.invalid(BrokerID.def, fmt.Sprintf(
			"ids above %d are kept for generated ones; use a lower id or raise reserved.broker.max.id", ReservedBrokerMaxID.Of(b)))
	case !generated && id < 0:
		return b.invalid(BrokerIDGenerationEnable.def, "the broker would have no id; set broker.id to 0 or more")
	}
	return nil
}

func (b *Broker) checkLimits() error {
	if pool, request := QueuedMaxRequestBytes.Of(b), SocketRequestMaxBytes.Of(b); pool > 0 && pool < int64(request) {
		return b.invalid(QueuedMaxRequestBytes.def, fmt.Sprintf(
			"the largest request would not fit; use at least socket.request.max.bytes (%d), or -1", request))
	}
	if MaxConnectionsPerIP.Of(b) == 0 && len(b.ConnectionOverrides()) == 0 {
		return b.invalid(MaxConnectionsPerIP.def, "nobody could connect; raise it, or name hosts in max.connections.per.ip.overrides")
	}
	if acks, replicas := OffsetsCommitRequiredAcks.Of(b), OffsetsTopicReplicationFactor.Of(b); acks > replicas {
		return b.invalid(OffsetsCommitRequiredAcks.def, fmt.Sprintf("use -1, or at most offsets.topic.replication.factor (%d)", replicas))
	}
	return nil
}

func (b *Broker) checkTimes() error {
	for _, pair := range []struct{ short, long Setting[time.Duration] }{
		{ReplicaFetchWaitMax, ReplicaSocketTimeout},
		{ReplicaFetchWaitMax, ReplicaLagTimeMax},
		{LogCleanerMinCompactionLag, LogCleanerMaxCompactionLag},
		{GroupMinSessionTimeout, GroupMaxSessionTimeout},
	} {
		short, long := pair.short.Of(b), pair.long.Of(b)
		switch {
		case short <= long:
		case b.isSet(pair.short.def):
			return b.invalid(pair.short.def, fmt.Sprintf("use at most %s (%d)", pair.long.Key(), long.Milliseconds()))
		default:
			return b.invalid(pair.long.def, fmt.Sprintf("use at least %s (%d)", pair.short.Key(), short.Milliseconds()))
		}
	}
	return nil
}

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
