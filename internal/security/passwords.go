package security

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// SCRAM makes a key costly to derive, and leaves that to the client. A password in the clear shifts it to the broker.
	derivationsPerSecond = 10
	maxDerivationWait    = 5 * time.Second
	maxRemembered        = 1024
)

// ErrBusy is the error of a password that was not checked, because too many others wait.
var ErrBusy = errors.New("too many passwords wait to be checked")

// Passwords checks passwords that come in the clear, as with HTTP, against the users that
// some listener would admit with PLAIN or SCRAM. It is safe for concurrent use.
type Passwords struct {
	listeners   *Listeners
	accounts    Accounts
	derivations *rate.Limiter
	key         []byte // of the digests in matches

	mu sync.Mutex // guards matches
	// matches holds digests of a credential together with its password, so none outlives a change of the credential.
	matches map[[sha256.Size]byte]bool
}

// NewPasswords returns a checker that follows every change of the listeners and the accounts.
func NewPasswords(listeners *Listeners, accounts Accounts) *Passwords {
	return &Passwords{
		listeners: listeners, accounts: accounts, key: []byte(rand.Text()), matches: map[[sha256.Size]byte]bool{},
		derivations: rate.NewLimiter(derivationsPerSecond, derivationsPerSecond),
	}
}

// userCredential is one of a user's SCRAM credentials.
type userCredential struct {
	Credential
	mechanism SCRAM
}

// Check returns nil if password is the user's. Its other errors than [ErrBusy] are for the log.
func (p *Passwords) Check(ctx context.Context, user, password string) error {
	if p.matchesPlain(ctx, user, password) {
		return nil
	}
	credentials := p.credentials(user)
	for _, c := range credentials {
		if p.remembers(p.digest(c, password)) {
			return nil
		}
	}
	if len(credentials) == 0 { // so that the time taken does not tell who is a user
		credentials = []userCredential{{Credential{Salt: p.key, Iterations: MinIterations}, SHA512}}
	}
	ctx, cancel := context.WithTimeout(ctx, maxDerivationWait)
	defer cancel()
	for _, c := range credentials {
		if c.Iterations > MaxIterations {
			return fmt.Errorf("the %s credential of %.100q has more than %d iterations", c.mechanism, user, MaxIterations)
		}
		if p.derivations.Wait(ctx) != nil {
			return ErrBusy
		}
		if c.matches(password) {
			p.remember(p.digest(c, password))
			return nil
		}
	}
	return fmt.Errorf("%.100q is no PLAIN or SCRAM user, or the password is wrong", user)
}

func (p *Passwords) matchesPlain(ctx context.Context, user, password string) bool {
	for name := range p.listeners.byName {
		if exchange, _, enabled := p.listeners.Get(name).Begin(plainMechanism, p.accounts); enabled {
			if _, proved, _ := exchange.Step(ctx, []byte("\x00"+user+"\x00"+password)); proved != nil {
				return true
			}
		}
	}
	return false
}

// credentials leaves out those for a mechanism that no listener has.
func (p *Passwords) credentials(user string) (found []userCredential) {
	for _, mechanism := range SCRAMs {
		if credential, exists := p.accounts.User(mechanism, user); exists && p.enabled(mechanism) {
			found = append(found, userCredential{credential, mechanism})
		}
	}
	return found
}

func (p *Passwords) enabled(mechanism SCRAM) bool {
	for name := range p.listeners.byName {
		if p.listeners.Get(name).mechanism(mechanism.String()) != nil {
			return true
		}
	}
	return false
}

func (c userCredential) matches(password string) bool {
	m := c.mechanism
	salted, err := pbkdf2.Key(m.hash, password, c.Salt, c.Iterations, m.hash().Size())
	return err == nil && hmac.Equal(m.FromSaltedPassword(c.Salt, salted, c.Iterations).StoredKey, c.StoredKey)
}

func (p *Passwords) digest(c userCredential, password string) [sha256.Size]byte {
	return [sha256.Size]byte(SHA256.sign(p.key, c.Encode()+"\x00"+password))
}

func (p *Passwords) remembers(digest [sha256.Size]byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.matches[digest]
}

func (p *Passwords) remember(digest [sha256.Size]byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.matches) >= maxRemembered {
		clear(p.matches)
	}
	p.matches[digest] = true
}
