package api

import (
	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/server/internal/auth/account"
)

// Security is what authentication works on.
type Security struct {
	Listeners *security.Listeners
	Users     *account.Users
	Tokens    *account.Tokens
	Logins    *account.Logins
}

// Accounts returns what SCRAM logins are checked against.
func (s Security) Accounts() account.Accounts {
	return account.Accounts{Users: s.Users, Tokens: s.Tokens}
}
