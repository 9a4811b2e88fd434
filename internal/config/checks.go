package config

import (
	"fmt"
	"time"
)

// This file holds the rules that tie one broker setting to another. Those for listeners are in listener.go.

func (b *Broker) checkID() error {
	id, generated := BrokerID.Of(b), BrokerIDGenerationEnable.Of(b)
	switch {
	case b.isSet(nodeID.def) && nodeID.Of(b) != id:
		return b.invalid(nodeID.def, fmt.Sprintf("differs from broker.id (%d); set only one of them", id))
	case generated && id > ReservedBrokerMaxID.Of(b):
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
