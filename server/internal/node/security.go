package node

import (
	"context"
	"errors"
	"time"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/auth/account"
)

const (
	// tokenSweepInterval is the longest that a connection outlasts its token's expiry.
	tokenSweepInterval = time.Second
	// loginRefreshInterval is how often the mechanisms look whether keys, tokens or tickets are due.
	loginRefreshInterval = time.Second
	// orphanRetryInterval is how soon a deleted user's token is tried again, if the store did not delete it.
	orphanRetryInterval = 10 * time.Second
)

// secureListeners comes before the logs are loaded, so that a wrong password is not found only after a long recovery.
func (b *Broker) secureListeners(context.Context) (err error) {
	if b.listeners, err = security.NewListeners(b.config().Security()); err != nil {
		return err
	}
	validate := func(next *config.Broker) error { return b.listeners.Validate(next.Security()) }
	b.registry.add(subscriber{validate: validate, apply: func(next *config.Broker) {
		if err := b.listeners.Reload(next.Security()); err != nil {
			b.log.Error("a listener keeps its former certificates or logins", "error", err)
		}
	}})
	return nil
}

func (b *Broker) startAccounts(context.Context) error {
	b.users = account.NewUsers(b.cappedStore, b.log)
	b.tokens = account.NewTokens(b.cappedStore, account.TokenSettings{
		Secret: config.DelegationTokenSecretKey.Of(b.settings), MaxCount: config.MaxDelegationTokens.Of(b.settings),
		DefaultPeriod: config.DelegationTokenExpiryTime.Of(b.settings), MaxLifetime: config.DelegationTokenMaxLifetime.Of(b.settings),
	}, b.log)
	b.logins = account.NewLogins(b.listeners, b.accounts())
	b.registry.add(subscriber{
		name:  "users and delegation tokens",
		load:  func(ctx context.Context) error { return errors.Join(b.users.Reload(ctx), b.tokens.Reload(ctx)) },
		kinds: []znode.EntityKind{znode.UserKind}, configChanged: b.users.Refresh,
		apply: func(*config.Broker) { b.logins.UsersChanged(b.stopping) }, // after the listeners have reloaded
	})
	b.every(loginRefreshInterval, "refresh-logins", b.refreshLogins)
	if !b.tokens.Enabled() {
		return nil
	}
	b.registry.add(subscriber{
		feeds:    []znode.Feed{znode.TokenChanges},
		notified: func(ctx context.Context, _ znode.Feed, id []byte) error { return b.tokens.Refresh(ctx, string(id)) },
	})
	period := config.DelegationTokenExpiryCheckInterval.Of(b.settings)
	b.every(period, "delete-expired-tokens", b.deleteExpiredTokens)
	b.every(tokenSweepInterval, "close-ended-tokens", func(context.Context) { b.logins.CloseEndedTokens() })
	b.every(orphanRetryInterval, "delete-orphaned-tokens", b.tokens.DeleteOrphans)
	return nil
}

func (b *Broker) refreshLogins(ctx context.Context) {
	b.listeners.Refresh(ctx, func(listener string, err error) {
		b.log.Warn("cannot refresh what logins need; will try again", "listener", listener, "error", err)
	})
}

func (b *Broker) deleteExpiredTokens(ctx context.Context) {
	if b.State() == RunningAsBroker && b.controller.Active() {
		b.tokens.DeleteExpired(ctx)
	}
}

// accounts returns what SCRAM logins are checked against.
func (b *Broker) accounts() account.Accounts {
	return account.Accounts{Users: b.users, Tokens: b.tokens}
}
