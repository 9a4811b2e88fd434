// Package feature decides which of the protocols that Kafka 3.9 lacks a cluster offers its clients.
//
// A feature is offered while every broker that is registered or holds a replica
// has announced it. Brokers copy the announcements from the registrations to the
// roster in the store, where they outlive a broker's stop. Any broker may write
// the roster, and all answer from it, so they agree on the features and their epoch.
//
// A Gate is safe for concurrent use.
package feature

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/reconcile"
)

const (
	retryDelay = time.Second
	// recheckDelay is the pause between readings of all topics, while they disagree with the metadata cache.
	recheckDelay = 30 * time.Second
)

// Offer is what the cluster offers. The epoch rises with each change.
type Offer struct {
	Features kafka.Features
	Epoch    int64
}

// Options are what a gate works with.
type Options struct {
	BrokerID int32
	// Serves is what this broker announces.
	Serves   kafka.Features
	Store    store.Store
	Metadata *metadata.Cache
	Logger   *slog.Logger
}

// Gate follows what the cluster offers. The zero value offers nothing until it is started.
type Gate struct {
	offer atomic.Pointer[Offer]

	opts     Options
	changed  sched.Signal
	withheld map[string][]int32 // the brokers last logged as lacking each feature
}

// Offer returns the current offer. It neither blocks nor allocates.
func (g *Gate) Offer() Offer {
	if offer := g.offer.Load(); offer != nil {
		return *offer
	}
	return Offer{}
}

// Start returns once the offer is known, and follows it until stop is called. The broker must have registered.
func (g *Gate) Start(ctx context.Context, opts Options) (stop func(), err error) {
	g.opts, g.changed, g.withheld = opts, sched.NewSignal(), map[string][]int32{}
	for {
		stop, err = g.start(ctx)
		if !errors.Is(err, store.ErrSessionExpired) || sched.Sleep(ctx, retryDelay) != nil {
			return stop, err
		}
	}
}

func (g *Gate) start(ctx context.Context) (stop func(), err error) {
	unwatchBrokers, err := g.opts.Store.WatchChildren(ctx, znode.BrokersPath, g.changed.Raise)
	if err != nil {
		return nil, err
	}
	unwatchRoster, err := g.opts.Store.WatchData(ctx, znode.RosterPath, g.changed.Raise)
	if err != nil {
		unwatchBrokers()
		return nil, err
	}
	life, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	stop = func() {
		unwatchRoster()
		unwatchBrokers()
		cancel()
		running.Wait()
	}
	agreed, err := g.refresh(ctx, true)
	if err != nil {
		stop()
		return nil, err
	}
	running.Go(func() { g.follow(life, agreed) })
	running.Go(func() { g.watchHolders(life) })
	return stop, nil
}

// watchHolders notices a broker's first replica, and the loss of its last.
func (g *Gate) watchHolders(ctx context.Context) {
	var holders []int32
	cache := g.opts.Metadata
	for cache.Await(ctx, func() bool { return !slices.Equal(cache.Holders(), holders) }) == nil && ctx.Err() == nil {
		holders = cache.Holders()
		g.changed.Raise()
	}
}

func (g *Gate) follow(ctx context.Context, agreed bool) {
	var err error
	for {
		var again <-chan time.Time
		if err != nil {
			again = time.After(retryDelay)
		} else if !agreed {
			again = time.After(recheckDelay)
		}
		select {
		case <-g.changed:
		case <-again:
		case <-ctx.Done():
			return
		}
		failing := err != nil
		agreed, err = g.refresh(ctx, false)
		if err != nil && !failing && ctx.Err() == nil && !errors.Is(err, store.ErrSessionExpired) {
			g.opts.Logger.Warn("cannot tell which features the brokers serve; retrying", "error", err)
		}
	}
}

// refresh brings the roster and the offer up to date, and reports whether the metadata cache agrees with them.
//
// Each broker's cache lags by its own amount, so the cache only says when to ask
// the store who holds replicas. Otherwise brokers would undo each other's writes.
func (g *Gate) refresh(ctx context.Context, starting bool) (agreed bool, err error) {
	for {
		roster, err := znode.ReadRoster(ctx, g.opts.Store) // first, so that what replaces it is no older
		if err != nil {
			return false, err
		}
		live, err := g.registered(ctx)
		if err != nil {
			return false, err
		}
		cached := g.opts.Metadata.Holders()
		watched := !starting && len(roster.Serves) > 0
		next := seeing(roster, live)
		g.restrict(named(offered(next)))
		if !watched || !same(heldBy(next, cached, live, watched), next) {
			holders, err := g.storedHolders(ctx)
			if err != nil {
				return false, err
			}
			next = heldBy(next, holders, live, watched)
		}
		if !same(next, roster) {
			next.Epoch = nextEpoch(roster, next, time.Now())
			if written, err := znode.WriteRoster(ctx, g.opts.Store, next); err != nil {
				return false, err
			} else if !written {
				continue
			}
		}
		g.publish(Offer{Features: named(offered(next)) & g.opts.Serves, Epoch: next.Epoch}, next.Serves)
		return same(heldBy(next, cached, live, watched), next), nil
	}
}

// registered includes this broker, also while it is between two sessions.
func (g *Gate) registered(ctx context.Context) (announcements, error) {
	brokers, _, err := znode.Brokers(ctx, g.opts.Store) // the controller logs the malformed ones, and gives them no work
	live := announcements{g.opts.BrokerID: Names(g.opts.Serves)}
	for _, broker := range brokers {
		live[broker.ID] = broker.Serves
	}
	return live, err
}

func (g *Gate) storedHolders(ctx context.Context) ([]int32, error) {
	topics, err := reconcile.StoredTopics(ctx, g.opts.Store)
	holders := map[int32]bool{}
	for _, topic := range topics {
		for _, assignment := range topic.Partitions {
			for _, id := range assignment.Replicas {
				holders[id] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(holders)), err
}

// restrict withdraws features at once, since writing the roster can fail.
func (g *Gate) restrict(to kafka.Features) {
	if offer := g.Offer(); !to.Has(offer.Features) {
		g.offer.Store(&Offer{Features: offer.Features & to, Epoch: offer.Epoch})
	}
}

func (g *Gate) publish(offer Offer, all announcements) {
	g.offer.Store(&offer)
	for _, name := range Names(g.opts.Serves) {
		lacking := all.lacking(name)
		switch {
		case slices.Equal(lacking, g.withheld[name]):
		case len(lacking) == 0:
			g.opts.Logger.Info("offering a feature, now that every broker has announced it", "feature", name)
		default:
			g.opts.Logger.Info("withholding a feature that some brokers have not announced", "feature", name, "brokers", lacking)
		}
		g.withheld[name] = lacking
	}
}
