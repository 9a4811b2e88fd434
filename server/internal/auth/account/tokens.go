package account

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// maxPrincipalBytes bounds the names in one token. Any user can make tokens, and every broker holds them all.
const maxPrincipalBytes = 4 << 10

// Token is a delegation token. Its HMAC, in base64, is its password.
type Token struct {
	znode.Token
	HMAC []byte

	// Deriving a credential takes milliseconds, so it waits for the first login.
	credentials map[security.SCRAM]func() (security.Credential, error)
}

// TokenSettings are the rules for delegation tokens.
type TokenSettings struct {
	Secret   string // empty turns tokens off
	MaxCount int
	// DefaultPeriod is how long a token holds unless it is renewed, and MaxLifetime how long at most.
	DefaultPeriod, MaxLifetime time.Duration
}

// Tokens holds every delegation token. With tokens turned off it is empty, and refuses requests.
type Tokens struct {
	store    store.Store
	settings TokenSettings
	log      *slog.Logger
	changed  func() // called without mu
	// isUser reports whether a principal has a password.
	isUser func(principal string) bool

	refreshing sync.Mutex // keeps an older read from replacing a newer one; taken before mu

	mu   sync.RWMutex // guards the maps; taken before the lock of Users
	byID map[string]*Token
	// idByDigest is keyed by a digest of the HMAC, so that the time of a look-up tells nothing of one.
	idByDigest map[[sha256.Size]byte]string
	// As findOrphans left them: which owners and requesters were users, and the ids of the tokens that lost one.
	wasUser, orphans map[string]bool
}

// NewTokens returns a set that is empty until it is reloaded.
func NewTokens(s store.Store, settings TokenSettings, log *slog.Logger) *Tokens {
	return &Tokens{
		store: s, settings: settings, log: log, changed: func() {}, isUser: func(string) bool { return false },
		byID: map[string]*Token{}, idByDigest: map[[sha256.Size]byte]string{},
	}
}

// Enabled reports whether tokens are turned on.
func (t *Tokens) Enabled() bool { return t.settings.Secret != "" }

func (t *Tokens) checkEnabled() error {
	if !t.Enabled() {
		return kerr.DelegationTokenAuthDisabled
	}
	return nil
}

// Reload reads every token.
func (t *Tokens) Reload(ctx context.Context) error {
	if !t.Enabled() {
		return nil
	}
	ids, err := znode.TokenIDs(ctx, t.store)
	if err != nil {
		return err
	}
	t.mu.RLock()
	ids = slices.AppendSeq(ids, maps.Keys(t.byID))
	t.mu.RUnlock()
	slices.Sort(ids)
	return t.Refresh(ctx, slices.Compact(ids)...)
}

// Refresh reads some tokens again, and forgets those of them that are gone.
func (t *Tokens) Refresh(ctx context.Context, ids ...string) error {
	t.refreshing.Lock()
	defer t.refreshing.Unlock()
	stored, skipped, err := znode.ReadTokens(ctx, t.store, ids)
	if err != nil {
		return err
	}
	for _, err := range skipped {
		t.log.Warn("a delegation token cannot be used", "error", err)
	}
	t.replace(ids, stored)
	t.changed()
	return nil
}

func (t *Tokens) replace(ids []string, stored []znode.Token) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, id := range ids {
		if old := t.byID[id]; old != nil {
			delete(t.idByDigest, sha256.Sum256(old.HMAC))
			delete(t.byID, id)
		}
	}
	for _, s := range stored {
		token := t.sign(s)
		t.byID[s.ID], t.idByDigest[sha256.Sum256(token.HMAC)] = token, s.ID
	}
}

func (t *Tokens) sign(stored znode.Token) *Token {
	mac := hmac.New(sha512.New, []byte(t.settings.Secret))
	mac.Write([]byte(stored.ID))
	token := &Token{Token: stored, HMAC: mac.Sum(nil), credentials: map[security.SCRAM]func() (security.Credential, error){}}
	for _, mechanism := range security.SCRAMs {
		token.credentials[mechanism] = sync.OnceValues(func() (security.Credential, error) {
			return mechanism.FromPassword(base64.StdEncoding.EncodeToString(token.HMAC), security.MinIterations)
		})
	}
	return token
}

func expired(token *znode.Token, nowMs int64) bool { return min(token.ExpiresMs, token.MaxMs) < nowMs }

// Token returns the credential of a token that still holds, and whom it stands for.
func (t *Tokens) Token(mechanism security.SCRAM, id string) (security.Credential, security.Identity, bool) {
	t.mu.RLock()
	token, orphaned := t.byID[id], t.orphans[id]
	t.mu.RUnlock()
	if token == nil || orphaned || t.lacksUser(token) || expired(&token.Token, time.Now().UnixMilli()) {
		return security.Credential{}, security.Identity{}, false
	}
	credential, err := token.credentials[mechanism]()
	identity := security.Identity{Principal: token.Owner, DelegationToken: token.ID, Expiry: time.UnixMilli(token.ExpiresMs)}
	return credential, identity, err == nil
}

// All returns the tokens, oldest first.
func (t *Tokens) All() (tokens []*Token, err error) {
	t.mu.RLock()
	tokens = slices.Collect(maps.Values(t.byID))
	t.mu.RUnlock()
	slices.SortFunc(tokens, func(a, b *Token) int { return cmp.Or(cmp.Compare(a.IssuedMs, b.IssuedMs), cmp.Compare(a.ID, b.ID)) })
	return tokens, t.checkEnabled()
}

// Count returns how many principals the tokens name, and the length of those names.
func (t *Tokens) Count() (principals, textBytes int) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, token := range t.byID {
		principals += 2 + len(token.Renewers)
		textBytes += len(token.Owner) + len(token.Requester)
		for _, renewer := range token.Renewers {
			textBytes += len(renewer)
		}
	}
	return principals, textBytes
}

// Create issues a token. A lifetime that is not positive asks for the longest.
func (t *Tokens) Create(ctx context.Context, owner, requester string, renewers []string, lifetimeMs int64) (*Token, error) {
	if err := t.checkEnabled(); err != nil {
		return nil, err
	}
	t.mu.RLock()
	count := len(t.byID)
	t.mu.RUnlock()
	if limit := t.settings.MaxCount; count >= limit {
		return nil, errcode.New(kerr.PolicyViolation, "millrace.max.delegation.tokens is %d", limit)
	}
	if size := len(owner) + len(strings.Join(renewers, ",")); size > maxPrincipalBytes {
		return nil, errcode.New(kerr.PolicyViolation, "the names of its owner and renewers take %d bytes, and the limit is %d", size, maxPrincipalBytes)
	}
	if longest := t.settings.MaxLifetime.Milliseconds(); lifetimeMs <= 0 || lifetimeMs > longest {
		lifetimeMs = longest
	}
	now := time.Now().UnixMilli()
	stored := znode.Token{
		ID: kafka.NewID(), Owner: owner, Requester: requester, Renewers: renewers,
		IssuedMs: now, ExpiresMs: now + min(lifetimeMs, t.settings.DefaultPeriod.Milliseconds()), MaxMs: now + lifetimeMs,
	}
	for _, principal := range slices.Compact([]string{owner, requester}) {
		if t.isUser(principal) {
			stored.PasswordUsers = append(stored.PasswordUsers, principal)
		}
	}
	if err := znode.CreateToken(ctx, t.store, stored); err != nil {
		return nil, err
	}
	t.log.Info("created a delegation token", "token", stored.ID, "owner", errcode.Clip(owner), "requester", errcode.Clip(requester))
	return t.sign(stored), t.Refresh(ctx, stored.ID)
}

// Renew is [Tokens.Expire], except that a negative period means the default one.
func (t *Tokens) Renew(ctx context.Context, principal string, mac []byte, periodMs int64) (expiresMs int64, err error) {
	if periodMs < 0 {
		periodMs = t.settings.DefaultPeriod.Milliseconds()
	}
	return t.Expire(ctx, principal, mac, periodMs)
}

// Expire has a token end after a period, or at its greatest age if that comes first. A negative period deletes it.
func (t *Tokens) Expire(ctx context.Context, principal string, mac []byte, periodMs int64) (expiresMs int64, err error) {
	t.mu.RLock()
	id, known := t.idByDigest[sha256.Sum256(mac)]
	t.mu.RUnlock()
	if !known {
		return 0, cmp.Or(t.checkEnabled(), error(kerr.DelegationTokenNotFound))
	}
	err = znode.ChangeToken(ctx, t.store, id, func(token *znode.Token) (keep bool, err error) {
		expiresMs = time.Now().UnixMilli()
		switch {
		case principal != token.Owner && !slices.Contains(token.Renewers, principal):
			return false, kerr.DelegationTokenOwnerMismatch
		case periodMs < 0:
			return false, nil
		case expired(token, expiresMs):
			return false, kerr.DelegationTokenExpired
		}
		expiresMs += min(periodMs, token.MaxMs-expiresMs)
		token.ExpiresMs = expiresMs
		return true, nil
	})
	if errors.Is(err, store.ErrNoNode) {
		err = kerr.DelegationTokenNotFound
	}
	if err != nil {
		return 0, err
	}
	t.log.Info("changed when a delegation token expires", "token", id, "by", errcode.Clip(principal), "expires", time.UnixMilli(expiresMs))
	return expiresMs, t.Refresh(ctx, id)
}

var errRenewed = errors.New("the token has been renewed meanwhile")

// DeleteExpired is the controller's periodic task.
func (t *Tokens) DeleteExpired(ctx context.Context) {
	now := time.Now().UnixMilli()
	tokens, _ := t.All() // none if they are turned off
	for _, token := range tokens {
		if !expired(&token.Token, now) {
			continue
		}
		err := znode.ChangeToken(ctx, t.store, token.ID, func(stored *znode.Token) (bool, error) {
			if !expired(stored, now) {
				return true, errRenewed
			}
			return false, nil
		})
		switch {
		case err == nil:
			t.log.Info("deleted an expired delegation token", "token", token.ID)
		case ctx.Err() != nil:
			return
		case !errors.Is(err, errRenewed) && !errors.Is(err, store.ErrNoNode):
			t.log.Warn("cannot delete an expired delegation token", "token", token.ID, "error", err)
		}
	}
}
