package config

import (
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// Features returns the newer protocols that the broker is willing to serve.
func (b *Broker) Features() (features kafka.Features) {
	if !b.protocol.Newest {
		return 0
	}
	if slices.Contains(groupCoordinatorRebalanceProtocols.Of(b), "consumer") {
		features |= kafka.NewGroups
	}
	// Producers take up version 2 unasked, and on ZooKeeper the next broker to start may be Kafka.
	if v2 := transactionsV2Enable.Of(b); v2 == "true" || v2 == "auto" && (b.Embedded() || b.OnQuorum()) {
		features |= kafka.TransactionsV2
	}
	return features
}
