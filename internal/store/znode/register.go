package znode

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store"
)

// Reasons for which [RegisterBroker] refuses.
var (
	ErrBrokerIDTaken = errors.New("another live broker has this id")
	ErrEndpointTaken = errors.New("another live broker advertises this address")
)

var errIDTaken = fmt.Errorf("%w; stop it or change broker.id", ErrBrokerIDTaken)

// RegisterBroker announces a broker for the length of the session, and returns its epoch.
//
// A registration left by a crashed process lasts until its session times out, and until then looks
// just like a second broker with the same id. So RegisterBroker waits for it to go, for patience at
// most, which should exceed the session time-out, and then fails with [ErrBrokerIDTaken].
func RegisterBroker(ctx context.Context, s store.Store, b Broker, patience time.Duration) (epoch int64, err error) {
	if err := CheckEndpointsFree(ctx, s, b); err != nil {
		return 0, fmt.Errorf("register broker %d: %w", b.ID, err)
	}
	epoch, err = tryRegister(ctx, s, b)
	if errors.Is(err, ErrBrokerIDTaken) {
		if err = AwaitBrokerID(ctx, s, b.ID, patience); err == nil {
			epoch, err = tryRegister(ctx, s, b)
		}
	}
	if err != nil {
		return 0, fmt.Errorf("register broker %d: %w", b.ID, err)
	}
	return epoch, nil
}

// UpdateBroker rewrites the registration that this session has made. The broker keeps its epoch.
func UpdateBroker(ctx context.Context, s store.Store, b Broker) error {
	node := BrokerPath(b.ID)
	if err := CheckEndpointsFree(ctx, s, b); err != nil {
		return err
	}
	stat, exists, err := s.Exists(ctx, node)
	if err == nil && (!exists || stat.EphemeralOwner != s.Session()) {
		err = store.ErrSessionExpired
	}
	if err == nil {
		_, err = s.Multi(ctx, store.Set(node, b.Encode(time.Now()), store.AnyVersion))
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", node, err)
	}
	return nil
}

// CheckEndpointsFree returns [ErrEndpointTaken] if another live broker advertises one of b's addresses.
func CheckEndpointsFree(ctx context.Context, s store.Store, b Broker) error {
	others, _, err := Brokers(ctx, s)
	for _, other := range others {
		for _, theirs := range other.Endpoints {
			same := func(ours Endpoint) bool { return ours.Address() == theirs.Address() }
			if other.ID != b.ID && slices.ContainsFunc(b.Endpoints, same) {
				return fmt.Errorf("%w: broker %d is at %s; change advertised.listeners", ErrEndpointTaken, other.ID, theirs.Address())
			}
		}
	}
	return err
}

func tryRegister(ctx context.Context, s store.Store, b Broker) (epoch int64, err error) {
	node := BrokerPath(b.ID)
	for {
		// A create returns no Stat; the set that follows it does.
		results, err := s.Multi(ctx, store.Create(node, nil, store.Ephemeral), store.Set(node, b.Encode(time.Now()), 0))
		if err == nil {
			return results[1].Stat.Czxid, nil
		}
		if !errors.Is(err, store.ErrNodeExists) {
			return 0, err
		}
		stat, exists, err := s.Exists(ctx, node)
		switch {
		case err != nil:
			return 0, err
		case exists && stat.EphemeralOwner == s.Session():
			return stat.Czxid, nil
		case exists:
			return 0, errIDTaken
		}
	}
}

// AwaitBrokerID waits, as [RegisterBroker] does, until no other session has registered the id.
func AwaitBrokerID(ctx context.Context, s store.Store, id int32, patience time.Duration) error {
	changed := sched.NewSignal()
	cancel, err := s.WatchData(ctx, BrokerPath(id), changed.Raise)
	if err != nil {
		return err
	}
	defer cancel()
	giveUp := time.After(patience)
	for overdue := false; ; {
		stat, exists, err := s.Exists(ctx, BrokerPath(id))
		switch {
		case err != nil || !exists || stat.EphemeralOwner == s.Session():
			return err
		case overdue:
			return errIDTaken
		}
		select {
		case <-changed:
		case <-giveUp:
			overdue = true
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
