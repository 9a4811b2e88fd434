package server

import (
	"context"
	"errors"

	"github.com/millrace-broker/millrace/internal/store/znode"
)

type configWatcher struct {
	kind    znode.EntityKind
	changed func(context.Context, znode.Entity) error
}

// onConfigChange has changed called when the config node of an entity of that kind has been
// written. Notifications come one at a time; a request that alters a topic or a broker also
// calls it. It is for the steps before watchConfigChanges.
func (b *Broker) onConfigChange(kind znode.EntityKind, changed func(context.Context, znode.Entity) error) {
	b.configWatchers = append(b.configWatchers, configWatcher{kind, changed})
}

func (b *Broker) watchConfigChanges(ctx context.Context) error {
	stop, err := znode.WatchNotifications(ctx, b.store, znode.ConfigChanges, b.log, func(ctx context.Context, data []byte) error {
		entity, err := znode.DecodeConfigChange(data)
		if err != nil {
			return err
		}
		return b.configChanged(ctx, entity)
	})
	if err == nil {
		b.onStop(stop)
	}
	return err
}

func (b *Broker) configChanged(ctx context.Context, entity znode.Entity) (err error) {
	for _, watcher := range b.configWatchers {
		if watcher.kind == entity.Kind {
			err = errors.Join(err, watcher.changed(ctx, entity))
		}
	}
	return err
}

func (b *Broker) reconfigureTopic(ctx context.Context, topic znode.Entity) error {
	if err := b.topics.Refresh(ctx, []string{topic.Name}); err != nil {
		return err
	}
	b.replicas.Reconfigure(topic.Name)
	return nil
}
