package server

import (
	"context"
	"errors"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/account"
)

// secureListeners comes before the logs are loaded, so that a wrong password is not found only after a long recovery.
func (b *Broker) secureListeners(context.Context) (err error) {
	if b.security.Listeners, err = security.NewListeners(b.config()); err != nil {
		return err
	}
	b.onReconfigure(b.security.Listeners.Validate, func(next *config.Broker) {
		if err := b.security.Listeners.Reload(next); err != nil {
			b.log.Error("a listener keeps its former certificates and logins", "error", err)
		}
	})
	return nil
}

func (b *Broker) loadAccounts(ctx context.Context) error {
	users, tokens := account.NewUsers(b.store, b.log), account.NewTokens(b.store, b.settings, b.log)
	b.security.Users, b.security.Tokens = users, tokens
	reload := func(ctx context.Context) error { return errors.Join(users.Reload(ctx), tokens.Reload(ctx)) }
	if err := reload(ctx); err != nil {
		return err
	}
	b.onNewSession("users and delegation tokens", reload)
	b.onConfigChange(znode.UserKind, users.Refresh)
	if !tokens.Enabled() {
		return nil
	}
	stop, err := znode.WatchNotifications(ctx, b.store, znode.TokenChanges, b.log, func(ctx context.Context, id []byte) error {
		return tokens.Refresh(ctx, string(id))
	})
	if err != nil {
		return err
	}
	b.onStop(stop)
	period := config.DelegationTokenExpiryCheckInterval.Of(b.settings)
	b.onStop(b.scheduler.Schedule(engine.Task{Name: "delete-expired-tokens", Delay: period, Period: period, Run: b.deleteExpiredTokens}))
	return nil
}

func (b *Broker) deleteExpiredTokens(ctx context.Context) {
	if b.State() == RunningAsBroker && b.controller.Active() {
		b.security.Tokens.DeleteExpired(ctx)
	}
}
