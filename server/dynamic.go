package server

import (
	"context"
	"errors"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/brokerconfig"
)

// onReconfigure has validate, which may be nil, judge settings before they are stored or used, and
// apply called once b.config() returns them. Calls come one at a time, after any write of this
// broker's settings, even one that changes no value.
func (b *Broker) onReconfigure(validate func(next *config.Broker) error, apply func(next *config.Broker)) {
	b.live.Subscribe(brokerconfig.Part{Validate: validate, Apply: apply})
}

// loadSettings comes before the logs are loaded, so that none is held to a static retention that the store overrides.
func (b *Broker) loadSettings(ctx context.Context) error {
	b.onReconfigure(b.checkConnectionLimits, b.limitConnections)
	b.onReconfigure(nil, func(next *config.Broker) {
		b.scheduler.Resize(config.BackgroundThreads.Of(next))
		b.engine.Tune(b.engineOptions(next))
	})
	return b.live.Load(ctx, b.store, b.id)
}

// followSettings keeps the logs and replicas in step with the stored settings.
func (b *Broker) followSettings(ctx context.Context) error {
	fetchers := config.NumReplicaFetchers.Of(b.config())
	b.onReconfigure(nil, func(next *config.Broker) {
		for _, topic := range b.topics.Rebase() {
			b.replicas.Reconfigure(topic)
		}
		if count := config.NumReplicaFetchers.Of(next); count != fetchers {
			fetchers = count
			b.replicas.Refetch()
		}
	})
	b.onConfigChange(znode.BrokerKind, b.reconfigureBroker)
	b.onNewSession("dynamic settings", b.reloadSettings)
	// Recovery too may have outlasted notifications.
	if b.settings.Embedded() {
		return b.live.Reload(ctx) // nobody else writes to this store, so the topics are as they were read
	}
	return b.reloadSettings(ctx)
}

// reloadSettings makes up for missed notifications. A stale retention would delete what a topic must now keep.
func (b *Broker) reloadSettings(ctx context.Context) error {
	changed, err := b.topics.Reload(ctx)
	for _, topic := range changed {
		b.replicas.Reconfigure(topic)
	}
	return errors.Join(err, b.live.Reload(ctx))
}

func (b *Broker) reconfigureBroker(ctx context.Context, broker znode.Entity) error {
	if !broker.IsDefault() && broker != znode.BrokerEntity(b.id) {
		return nil
	}
	return b.live.Reload(ctx)
}
