// Package account keeps what SCRAM logins are checked against: the credentials of users, and
// delegation tokens. Both live in the store. Each broker holds a copy, which notifications keep
// current, so a login never waits for the store. When a user or a token goes, so do its connections.
// All is safe for concurrent use.
package account

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"

	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// Users holds the SCRAM credentials of every user.
type Users struct {
	store   store.Store
	log     *slog.Logger
	changed func(context.Context) // called without mu

	refreshing sync.Mutex // keeps an older read from replacing a newer one; taken before mu

	mu          sync.RWMutex // guards credentials
	credentials map[userKey]security.Credential
}

type userKey struct {
	user      znode.Entity
	mechanism security.SCRAM
}

// NewUsers returns a set that is empty until it is reloaded.
func NewUsers(s store.Store, log *slog.Logger) *Users {
	return &Users{store: s, log: log, changed: func(context.Context) {}}
}

// Reload reads every user's credentials.
func (u *Users) Reload(ctx context.Context) error {
	u.refreshing.Lock()
	defer u.refreshing.Unlock()
	configs, skipped, err := znode.AllConfigs(ctx, u.store, znode.UserKind)
	if err != nil {
		return err
	}
	for _, err := range skipped {
		u.log.Warn("a user's credentials cannot be read", "error", err)
	}
	u.mu.Lock()
	u.credentials = map[userKey]security.Credential{}
	for user, settings := range configs {
		u.adoptLocked(user, settings)
	}
	u.mu.Unlock()
	u.changed(ctx)
	return nil
}

// Refresh reads one user's credentials again.
func (u *Users) Refresh(ctx context.Context, user znode.Entity) error {
	u.refreshing.Lock()
	defer u.refreshing.Unlock()
	settings, err := znode.Config(ctx, u.store, user)
	if err != nil && !errors.Is(err, znode.ErrMalformed) {
		return err
	}
	u.mu.Lock()
	u.adoptLocked(user, settings) // none, if they are malformed
	u.mu.Unlock()
	u.changed(ctx)
	return err
}

func (u *Users) adoptLocked(user znode.Entity, settings map[string]string) {
	for _, mechanism := range security.SCRAMs {
		key := userKey{user, mechanism}
		delete(u.credentials, key)
		text, stored := settings[mechanism.String()]
		if !stored {
			continue
		}
		if credential, err := security.DecodeCredential(text); err != nil {
			u.log.Warn("a user cannot log in", "user", user.Name, "mechanism", mechanism, "error", err)
		} else {
			u.credentials[key] = credential
		}
	}
}

// User returns a user's credential.
func (u *Users) User(mechanism security.SCRAM, name string) (security.Credential, bool) {
	u.mu.RLock()
	defer u.mu.RUnlock()
	credential, found := u.credentials[userKey{znode.UserEntity(name), mechanism}]
	return credential, found
}

// Count returns how many credentials there are, and the length of their users' names and salts.
func (u *Users) Count() (credentials, textBytes int) {
	u.mu.RLock()
	defer u.mu.RUnlock()
	for key, credential := range u.credentials {
		textBytes += len(key.user.Name) + len(credential.Salt)
	}
	return len(u.credentials), textBytes
}

func (u *Users) hasUser(name string) bool {
	return slices.ContainsFunc(security.SCRAMs, func(mechanism security.SCRAM) bool {
		_, found := u.User(mechanism, name)
		return found
	})
}
