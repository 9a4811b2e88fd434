package settings

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/ratelog"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// Groups keeps each group's settings: the broker's under the overrides in the group's config node.
// It is safe for concurrent use.
type Groups struct {
	broker *config.Broker // its settings for groups never change while it runs
	store  store.Store
	log    *ratelog.Logger

	// readMu is held from reading nodes to applying them, so that an older read never wins.
	readMu sync.Mutex
	own    sync.Map // from the id of a group that has overrides to its *config.Group
}

// NewGroups returns a Groups in which no group has overrides until Reload.
func NewGroups(broker *config.Broker, s store.Store, log *slog.Logger) *Groups {
	return &Groups{broker: broker, store: s, log: ratelog.New(log)}
}

// Get returns a group's settings, as last read. It neither waits nor allocates.
func (g *Groups) Get(id string) config.Group {
	if own, ok := g.own.Load(id); ok {
		return *own.(*config.Group)
	}
	return g.broker.GroupDefaults()
}

// Latest is Get for a decision that cannot be undone. It does not wait to be notified of a change.
func (g *Groups) Latest(ctx context.Context, id string) (config.Group, error) {
	if len(id) > znode.MaxGroupIDBytes {
		return g.Get(id), nil
	}
	err := znode.CatchUp(ctx, g.store)
	if err == nil {
		err = g.Refresh(ctx, id)
	}
	return g.Get(id), err
}

// IDs returns the groups that have overrides, in order.
func (g *Groups) IDs() (ids []string) {
	for id := range g.own.Range {
		ids = append(ids, id.(string))
	}
	slices.Sort(ids)
	return ids
}

// Count returns how many groups have overrides, and the length of their ids.
func (g *Groups) Count() (groups, idBytes int) {
	for id := range g.own.Range {
		groups++
		idBytes += len(id.(string))
	}
	return groups, idBytes
}

// Reload reads the settings of every group.
func (g *Groups) Reload(ctx context.Context) error {
	stored, err := znode.ConfiguredGroups(ctx, g.store)
	if err != nil {
		return fmt.Errorf("list the groups that have settings: %w", err)
	}
	ids := slices.Concat(stored, g.IDs()) // some of which may have lost theirs
	slices.Sort(ids)
	return g.Refresh(ctx, slices.Compact(ids)...)
}

// Refresh reads the settings of groups again.
func (g *Groups) Refresh(ctx context.Context, ids ...string) error {
	g.readMu.Lock()
	defer g.readMu.Unlock()
	overrides, malformed, err := znode.GroupConfigs(ctx, g.store, ids)
	if err != nil {
		return fmt.Errorf("read the settings of groups: %w", err)
	}
	for _, problem := range malformed {
		g.log.Warn("a group's stored settings are unreadable, so it keeps those that it had", "error", errcode.Clip(problem.Error()))
	}
	for id, stored := range overrides {
		if len(stored) == 0 {
			g.own.Delete(id)
			continue
		}
		settings, problems := g.broker.StoredGroup(stored)
		for _, problem := range problems {
			g.log.Warn("a group's stored setting cannot apply as it is", "group", errcode.Clip(id), "error", problem)
		}
		g.own.Store(id, &settings)
	}
	return nil
}
