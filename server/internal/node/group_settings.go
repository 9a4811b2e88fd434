package node

import (
	"context"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/settings"
)

// groupSettings returns the settings in force for a group. It neither waits nor allocates.
func (b *Broker) groupSettings(id string) config.Group { return b.ofGroups.Get(id) }

// followGroupSettings has the registry load them, which is before the broker can lead anything.
func (b *Broker) followGroupSettings() {
	b.ofGroups = settings.NewGroups(b.settings, b.store, b.log)
	b.registry.add(subscriber{
		name: "settings of groups", load: b.ofGroups.Reload,
		kinds: []znode.EntityKind{znode.GroupKind}, configChanged: b.reconfigureGroup,
		feeds: []znode.Feed{znode.GroupChanges},
		notified: func(ctx context.Context, _ znode.Feed, data []byte) error {
			group, err := znode.DecodeGroupChange(data)
			if err != nil {
				return err
			}
			return b.reconfigureGroup(ctx, group)
		},
	})
}

func (b *Broker) reconfigureGroup(ctx context.Context, group znode.Entity) error {
	id, _ := group.GroupID()
	return b.ofGroups.Refresh(ctx, id)
}
