package node

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/settings"
)

// subscriber is a part of the broker that keeps a copy of something in the store. It sets the fields that it needs.
type subscriber struct {
	// load reads the whole copy, which name describes: at the start, and again in each new session.
	// Notifications last 15 minutes, so after a longer absence some are never seen.
	name string
	load func(context.Context) error

	// configChanged follows a write to the config node of an entity of one of the kinds.
	// Notifications come one at a time; a request that alters a topic, a group or a broker also calls it.
	kinds         []znode.EntityKind
	configChanged func(context.Context, znode.Entity) error

	// notified gets each notification in the feeds, for what is not kept in config nodes.
	feeds    []znode.Feed
	notified func(ctx context.Context, feed znode.Feed, data []byte) error

	// validate judges the broker's settings before they are stored or used, and apply is called once they are
	// in effect. Calls come one at a time, after any write of these settings, even one that changes no value.
	validate func(next *config.Broker) error
	apply    func(next *config.Broker)
}

// registry keeps its subscribers in step with the store. It calls them in the order in which they were added.
type registry struct {
	settings    *settings.Broker
	log         *slog.Logger
	subscribers []subscriber // fixed once start is called
	stops       []func()
}

// add has validate and apply called from now on. A subscriber that needs more must be added before start.
func (r *registry) add(s subscriber) {
	if s.apply != nil {
		r.settings.Subscribe(settings.Part{Validate: s.validate, Apply: s.apply})
	}
	if s.load != nil || s.configChanged != nil || s.notified != nil {
		r.subscribers = append(r.subscribers, s)
	}
}

// start loads every copy, and follows the store until close. ctx bounds the start, and life the later loads.
// A watch begins with the notifications that exist, so nothing written after a load is missed.
func (r *registry) start(ctx, life context.Context, from store.Store) error {
	r.stops = append(r.stops, from.OnSession(func(event store.SessionEvent) {
		if event == store.Established {
			r.reload(life)
		}
	}))
	for _, s := range r.subscribers {
		if s.load != nil {
			if err := s.load(ctx); err != nil {
				return err
			}
		}
		for _, feed := range s.feeds {
			notified := func(ctx context.Context, data []byte) error { return s.notified(ctx, feed, data) }
			if err := r.watch(ctx, from, feed, notified); err != nil {
				return err
			}
		}
	}
	return r.watch(ctx, from, znode.ConfigChanges, func(ctx context.Context, data []byte) error {
		entity, err := znode.DecodeConfigChange(data)
		if err != nil {
			return err
		}
		return r.configChanged(ctx, entity)
	})
}

func (r *registry) watch(ctx context.Context, from store.Store, feed znode.Feed, handle func(context.Context, []byte) error) error {
	stop, err := znode.WatchNotifications(ctx, from, feed, r.log, handle)
	if err == nil {
		r.stops = append(r.stops, stop)
	}
	return err
}

func (r *registry) reload(ctx context.Context) {
	for _, s := range r.subscribers {
		if s.load == nil {
			continue
		}
		if err := s.load(ctx); err != nil && ctx.Err() == nil {
			r.log.Warn("keeping the former "+s.name, "error", err)
		}
	}
}

func (r *registry) configChanged(ctx context.Context, entity znode.Entity) (err error) {
	for _, s := range r.subscribers {
		if slices.Contains(s.kinds, entity.Kind) {
			err = errors.Join(err, s.configChanged(ctx, entity))
		}
	}
	return err
}

// close also undoes a start that failed.
func (r *registry) close() {
	for _, stop := range slices.Backward(r.stops) {
		stop()
	}
}
