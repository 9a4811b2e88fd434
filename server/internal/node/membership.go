package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/feature"
	"github.com/millrace-broker/millrace/server/internal/reconcile"
)

// membership keeps the broker registered, from one session of the store to the next.
type membership struct {
	broker *Broker

	mu        sync.Mutex // orders the first registration and the session's events, and guards the fields below
	joined    bool
	announced znode.Broker
	// lastStop is unclean until a controller has acted on that.
	lastStop znode.Stop
	// firstEpoch tells a new controller that a later registration is no restart.
	firstEpoch int64
	// stopWaiting ends the wait of standLater. It is nil before the first.
	stopWaiting context.CancelFunc
}

func newMembership(b *Broker, lostLogs bool) *membership {
	if lostLogs || b.engine.StoppedUncleanly() {
		return &membership{broker: b, lastStop: znode.StopUnclean}
	}
	return &membership{broker: b, lastStop: znode.StopIntact}
}

// greeted ends the report of an unclean stop, if no later controller needs it.
func (m *membership) greeted(controllerEpoch int32) {
	b := m.broker
	m.mu.Lock()
	unclean := m.lastStop == znode.StopUnclean
	m.mu.Unlock()
	if !unclean {
		return
	}
	settled, err := reconcile.UncleanStopSettled(b.stopping, b.store, b.id, controllerEpoch)
	for err != nil && sched.Sleep(b.stopping, storeRetryDelay) == nil {
		settled, err = reconcile.UncleanStopSettled(b.stopping, b.store, b.id, controllerEpoch)
	}
	if err != nil || !settled {
		return
	}
	_ = b.engine.ForgetUncleanStop() // A disk that fails is reported, and is then merely not trusted.
	m.mu.Lock()
	m.lastStop = znode.StopIntact
	m.mu.Unlock()
	m.announce()
}

// join registers for the first time, and then starts the controller.
func (m *membership) join(ctx context.Context, startController func()) error {
	for {
		m.mu.Lock()
		err := m.registerFirst(ctx)
		m.joined = err == nil
		if m.joined {
			startController()
		}
		m.mu.Unlock()
		if err == nil {
			m.followSettings()
		}
		if !errors.Is(err, store.ErrSessionExpired) {
			return err
		}
		if sched.Sleep(ctx, storeRetryDelay) != nil {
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
		b.events.ExpiredSessions.Add(1)
		if m.stopWaiting != nil {
			m.stopWaiting()
		}
		b.controller.Resign()
		return
	}
	for {
		switch err := m.register(b.stopping, m.patience()); {
		case err == nil:
			b.log.Info("registered again", "epoch", b.epoch.Load())
			m.standLater()
			return
		case errors.Is(err, store.ErrSessionExpired), b.stopping.Err() != nil:
			return // another session follows, or none is wanted
		default:
			b.log.Error("cannot register again; retrying", "error", err)
			_ = sched.Sleep(b.stopping, storeRetryDelay) // the next round finds out
		}
	}
}

// standLater stands for controller after one session time-out. When ZooKeeper returns from an outage, dead
// brokers stay registered for that long, and each live one is briefly missing as it changes sessions. A
// controller elected meanwhile could leave only a dead broker in sync.
func (m *membership) standLater() {
	b := m.broker
	ctx, cancel := context.WithCancel(b.stopping)
	m.stopWaiting = cancel
	go func() {
		_ = sched.Sleep(ctx, config.SessionTimeout.Of(b.settings)) // ctx is checked under the lock
		m.mu.Lock()
		defer m.mu.Unlock()
		if ctx.Err() == nil {
			b.controller.Rejoin()
		}
	}()
}

// patience is for a registration that a crash left behind. That lasts one session time-out, which ZooKeeper may round up.
func (m *membership) patience() time.Duration {
	return 2*config.SessionTimeout.Of(m.broker.settings) + 5*time.Second
}

// registerFirst ends the leader epochs of the broker's last life before it registers. It waits for the id to
// be free before that, as a second broker with the same id must not disturb the first.
func (m *membership) registerFirst(ctx context.Context) error {
	b := m.broker
	if err := znode.AwaitBrokerID(ctx, b.store, b.id, m.patience()); err != nil {
		return fmt.Errorf("register broker %d: %w", b.id, err)
	}
	if err := reconcile.RenewEpochs(ctx, b.store, b.id); err != nil {
		return err
	}
	if !b.settings.Embedded() { // another broker's controller connects as soon as it sees the registration
		if err := b.sockets.Listen(); err != nil {
			return err
		}
	}
	return m.register(ctx, 0) // Whoever has taken the id since may lead in the renewed epochs, so its end is not awaited.
}

func (m *membership) register(ctx context.Context, patience time.Duration) error {
	b := m.broker
	self, err := m.registration(b.config())
	if err != nil {
		return err
	}
	self.FirstEpoch, self.LastStop = m.firstEpoch, m.lastStop
	epoch, err := znode.RegisterBroker(ctx, b.store, self, patience)
	if err == nil {
		b.epoch.Store(epoch)
		m.announced, m.firstEpoch = self, cmp.Or(m.firstEpoch, epoch)
	}
	return err
}

func (m *membership) registration(settings *config.Broker) (znode.Broker, error) {
	endpoints, err := m.broker.advertised(settings)
	return znode.Broker{
		ID: m.broker.id, Endpoints: endpoints, Rack: config.BrokerRack.Of(settings),
		MinISR: config.MinInsyncReplicas.Of(settings), Serves: feature.Names(settings.Features()),
	}, err
}

// followSettings keeps the registration and the controller in step with the dynamic settings.
func (m *membership) followSettings() {
	b := m.broker
	b.registry.add(subscriber{validate: m.checkAddresses, apply: func(*config.Broker) { m.announce() }})
	m.announce() // they may have changed since registering
	b.registry.add(subscriber{apply: func(next *config.Broker) {
		if config.UncleanLeaderElectionEnable.Of(next) {
			b.controller.DefaultsChanged(b.stopping)
		}
	}})
}

// checkAddresses keeps out of the store an address with which the broker could not start again.
func (m *membership) checkAddresses(next *config.Broker) error {
	if slices.Equal(next.AdvertisedListeners(), m.broker.config().AdvertisedListeners()) {
		return nil
	}
	self, err := m.registration(next)
	if err != nil {
		return err
	}
	return znode.CheckEndpointsFree(m.broker.stopping, m.broker.store, self)
}

func (m *membership) announce() {
	m.mu.Lock()
	defer m.mu.Unlock()
	b := m.broker
	self, err := m.registration(b.config()) // read under the lock, so that the newest always wins
	self.FirstEpoch, self.LastStop = m.announced.FirstEpoch, m.lastStop
	was := m.announced
	if err == nil && (!slices.Equal(self.Endpoints, was.Endpoints) || self.MinISR != was.MinISR || self.LastStop != was.LastStop) {
		err = znode.UpdateBroker(b.stopping, b.store, self)
	}
	if err == nil {
		m.announced = self
	} else if !errors.Is(err, store.ErrSessionExpired) && b.stopping.Err() == nil { // the next session registers anew
		b.log.Error("cannot update the broker's registration", "error", err)
	}
}
