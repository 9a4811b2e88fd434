package api

import (
	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/server/internal/account"
)

// Security is what authentication works on.
type Security struct {
	Listeners *security.Listeners
	Users     *account.Users
	Tokens    *account.Tokens
}

// accounts is a [security.Accounts].
type accounts struct {
	*account.Users
	*account.Tokens
}
