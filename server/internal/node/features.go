package node

import "github.com/millrace-broker/millrace/internal/kafka"

// features returns the newer protocols that the cluster offers its clients.
func (b *Broker) features() kafka.Features {
	if b.settings.Embedded() {
		return kafka.NewGroups
	}
	return 0
}
