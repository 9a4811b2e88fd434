package account

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/server/internal/network"
)

// Login is what the peer of a connection has proved.
type Login struct {
	security.Identity
	Mechanism string
	// OfBroker keeps the connection through a change of password. Brokers get a new one in turn, and must reach each
	// other meanwhile.
	OfBroker bool
}

// Logins closes the connections whose login no longer holds. It looks when users, tokens or listeners change, so
// requests pay nothing for it.
type Logins struct {
	listeners *security.Listeners
	accounts  Accounts

	mu   sync.Mutex // guards open; taken before the locks of Tokens and Users
	open map[*network.Conn]Login
}

// Accounts is a [security.Accounts].
type Accounts struct {
	*Users
	*Tokens
}

// NewLogins follows accounts, which must not be in use yet. Whoever reloads listeners calls UsersChanged.
func NewLogins(listeners *security.Listeners, accounts Accounts) *Logins {
	l := &Logins{listeners: listeners, accounts: accounts, open: map[*network.Conn]Login{}}
	accounts.Users.changed = l.UsersChanged
	accounts.Tokens.changed = l.tokensChanged
	accounts.isUser = l.isUser
	return l
}

// Add watches a connection's login in place of any earlier one, unless it has ceased to hold already.
func (l *Logins) Add(conn *network.Conn, login Login) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.check(conn, login); err != nil {
		return err
	}
	l.open[conn] = login
	return nil
}

// Remove stops watching a connection.
func (l *Logins) Remove(conn *network.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.open, conn)
}

// UsersChanged closes the connections of users who are gone or have a new password, and deletes the tokens of the former.
func (l *Logins) UsersChanged(ctx context.Context) {
	l.accounts.findOrphans()
	l.closeRevoked(func(Login) bool { return true })
	l.accounts.DeleteOrphans(ctx)
}

func (l *Logins) tokensChanged() {
	l.accounts.findOrphans()
	l.CloseEndedTokens()
}

// CloseEndedTokens closes the connections of tokens that no longer hold. As tokens expire, it must be called regularly.
func (l *Logins) CloseEndedTokens() {
	l.closeRevoked(func(login Login) bool { return login.DelegationToken != "" })
}

func (l *Logins) closeRevoked(affected func(Login) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for conn, login := range l.open {
		if !affected(login) {
			continue
		}
		if err := l.check(conn, login); err != nil {
			conn.End(err)
			delete(l.open, conn)
		}
	}
}

func (l *Logins) check(conn *network.Conn, login Login) error {
	err := l.listeners.Get(conn.Listener).Recheck(login.Mechanism, login.Identity, l.accounts)
	if err == nil || login.OfBroker && errors.Is(err, security.ErrPasswordChanged) {
		return nil
	}
	return network.Refuse("login revoked", "%.200q: %v", login.Principal, err)
}

func (l *Logins) isUser(principal string) bool {
	name := strings.TrimPrefix(principal, security.UserPrefix)
	return l.accounts.hasUser(name) || l.listeners.HasPLAINUser(name)
}
