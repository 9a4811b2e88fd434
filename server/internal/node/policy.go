package node

import (
	"context"
	"net/netip"
	"time"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/server/internal/auth/acl"
	"github.com/millrace-broker/millrace/server/internal/quota"
)

const quotaSweepInterval = time.Minute

func (b *Broker) startPolicy(ctx context.Context) error {
	b.throttleReplication(b.config())
	b.registry.add(subscriber{apply: b.throttleReplication})
	b.startQuotas()
	return b.startAuthorizer(ctx)
}

func (b *Broker) startAuthorizer(ctx context.Context) (err error) {
	if config.AuthorizerClassName.Of(b.settings) == "" {
		if len(config.SuperUsers.Of(b.settings)) > 0 {
			b.log.Warn("super.users is set but authorizer.class.name is not, so everyone may do everything")
		}
		return nil
	}
	b.acls, err = acl.New(ctx, acl.Options{
		Store: b.cappedStore, Logger: b.log,
		SuperUsers: config.SuperUsers.Of(b.settings), OpenByDefault: config.AllowEveryoneIfNoACLFound.Of(b.settings),
	})
	if err == nil {
		b.registry.add(subscriber{name: "ACLs", load: b.acls.Load, feeds: acl.Feeds, notified: b.acls.Notified})
	}
	return err
}

func (b *Broker) startQuotas() {
	window := b.window(config.ClientQuotaWindow)
	quotas := quota.New(quota.Options{
		Store: b.cappedStore, Logger: b.log, Window: window, MutationWindow: b.window(config.ControllerQuotaWindow),
	})
	b.quotas = quotas
	b.registry.add(subscriber{name: "quotas", load: quotas.Load, kinds: quota.NodeKinds, configChanged: quotas.Refresh})
	b.every(quotaSweepInterval, "quota-sweep", func(context.Context) { quotas.ForgetIdle() })
	b.sockets.Pace(connectionPacer{b, quota.NewConnections(window), window.Size})
}

func (b *Broker) window(w config.QuotaWindow) quota.Window {
	return quota.Window{Count: w.Count.Of(b.settings), Size: time.Duration(w.Seconds.Of(b.settings)) * time.Second}
}

func (b *Broker) throttleReplication(settings *config.Broker) {
	throttles, window := b.replicas.Throttles(), b.window(config.ReplicationQuotaWindow)
	throttles.Leader.Set(config.LeaderReplicationThrottledRate.Of(settings), window)
	throttles.Follower.Set(config.FollowerReplicationThrottledRate.Of(settings), window)
	throttles.LogDirs.Set(config.ReplicaAlterLogDirsIOMaxBytesPerSecond.Of(settings), b.window(config.LogDirsQuotaWindow))
}

// connectionPacer waits no longer than one sample, as Kafka does, so even a rate of 0 lets an operator in.
type connectionPacer struct {
	broker  *Broker
	rates   *quota.Connections
	longest time.Duration
}

func (p connectionPacer) AdmitAddress(ip netip.Addr) time.Duration {
	return min(p.broker.quotas.AdmitAddress(ip), p.longest)
}

func (p connectionPacer) Accepted(listener string, exempt bool) (wait time.Duration) {
	settings := p.broker.config()
	if rate, given := config.MaxConnectionCreationRate.Prefixed(settings, listener); given {
		wait = p.rates.Charge(listener, rate)
	}
	if !exempt {
		wait = max(wait, p.rates.Charge("", config.MaxConnectionCreationRate.Of(settings)))
	}
	return min(wait, p.longest)
}
