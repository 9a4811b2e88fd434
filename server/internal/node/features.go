package node

import (
	"context"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/feature"
)

// features returns the newer protocols that the cluster offers its clients. It neither blocks nor allocates.
func (b *Broker) features() kafka.Features { return b.gate.Offer().Features }

// openGate comes before the first request is read, because clients keep the answer to ApiVersions.
func (b *Broker) openGate(ctx context.Context) error {
	stop, err := b.gate.Start(ctx, feature.Options{
		BrokerID: b.id, Serves: b.settings.Features(), Store: b.store, Metadata: b.cluster, Logger: b.log,
	})
	if err == nil {
		b.onStop(stop)
	}
	return err
}
