package api

import (
	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/server/internal/account"
)

// Security is what authentication works on. Its users and tokens make it a [security.Accounts].
type Security struct {
	Listeners *security.Listeners
	*account.Users
	*account.Tokens
}
