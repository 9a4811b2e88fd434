package server

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// membership keeps the broker registered, from one session of the store to the next.
type membership struct {
	broker *Broker

	mu     sync.Mutex // orders the first registration and the session's events, and guards joined
	joined bool
}

// join registers for the first time, and then starts the controller.
func (m *membership) join(ctx context.Context, startController func()) error {
	for {
		m.mu.Lock()
		err := m.register(ctx)
		if m.joined = err == nil; m.joined {
			startController()
		}
		m.mu.Unlock()
		if !errors.Is(err, store.ErrSessionExpired) {
			return err
		}
		if !pause(ctx, storeRetryDelay) {
			return ctx.Err()
		}
	}
}

func (m *membership) onSession(event store.SessionEvent) {
	m.mu.Lock()
	defer m.mu.Unlock()
	b := m.broker
	if !m.joined {
		return
	}
	if event == store.Expired {
		b.controller.Resign()
		return
	}
	for {
		switch err := m.register(b.stopping); {
		case err == nil:
			b.log.Info("registered again", "epoch", b.epoch.Load())
			b.controller.Rejoin()
			return
		case errors.Is(err, store.ErrSessionExpired), b.stopping.Err() != nil:
			return // another session follows, or none is wanted
		default:
			b.log.Error("cannot register again; retrying", "error", err)
			pause(b.stopping, storeRetryDelay)
		}
	}
}

func (m *membership) register(ctx context.Context) error {
	b := m.broker
	endpoints, err := b.advertised()
	if err != nil {
		return err
	}
	self := znode.Broker{ID: b.id, Endpoints: endpoints, Rack: config.BrokerRack.Of(b.settings)}
	// A registration that a crash left behind lasts one session time-out. ZooKeeper may have rounded that up.
	patience := 2*config.ZookeeperSessionTimeout.Of(b.settings) + 5*time.Second
	epoch, err := znode.RegisterBroker(ctx, b.store, self, patience)
	if err == nil {
		b.epoch.Store(epoch)
	}
	return err
}

// pause reports whether it lasted the whole time, rather than ending with ctx.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
