package node

import (
	"context"
	"errors"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// loadSettings comes before the logs are loaded, so that none is held to a static retention that the store overrides.
func (b *Broker) loadSettings(ctx context.Context) error {
	b.registry.add(subscriber{validate: b.checkConnectionLimits, apply: b.limitConnections})
	b.registry.add(subscriber{apply: func(next *config.Broker) {
		b.scheduler.Resize(config.BackgroundThreads.Of(next))
		b.engine.Tune(b.engineOptions(next))
	}})
	b.followGroupSettings()
	return b.live.Load(ctx, b.store, b.id)
}

// followStore keeps the logs and replicas in step with the stored settings, and starts the registry.
func (b *Broker) followStore(ctx context.Context) error {
	b.registry.add(subscriber{kinds: []znode.EntityKind{znode.TopicKind}, configChanged: b.reconfigureTopic})
	b.registry.add(subscriber{
		name: "dynamic settings", load: b.reloadSettings,
		kinds: []znode.EntityKind{znode.BrokerKind}, configChanged: b.reconfigureBroker,
		apply: func(next *config.Broker) {
			for _, topic := range b.topics.Rebase() {
				b.replicas.Reconfigure(topic)
			}
			b.replicas.SetFetchers(config.NumReplicaFetchers.Of(next))
		},
	})
	b.onStop(b.registry.close)
	return b.registry.start(ctx, b.stopping, b.store)
}

// reloadSettings makes up for notifications missed between sessions, or during a long recovery.
// A stale retention would delete what a topic must now keep.
func (b *Broker) reloadSettings(ctx context.Context) error {
	if b.settings.Embedded() {
		return b.live.Reload(ctx) // nobody else writes to this store, so the topics are as they were read
	}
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

func (b *Broker) reconfigureTopic(ctx context.Context, topic znode.Entity) error {
	if err := b.topics.Refresh(ctx, []string{topic.Name}); err != nil {
		return err
	}
	b.replicas.Reconfigure(topic.Name)
	return nil
}
