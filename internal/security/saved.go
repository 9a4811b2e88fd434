package security

import (
	"github.com/millrace-broker/millrace/internal/security/kerberos"
	"github.com/millrace-broker/millrace/internal/security/oauth"
)

// SavedState is something that logins need after a restart. It holds no secret.
type SavedState struct {
	File string
	// Save returns the present content, or nil if there is nothing to keep.
	Save func() ([]byte, error)
	// Restore takes the last content. It must be called before the listeners are used.
	Restore func([]byte) error
}

// SavedStates returns the identity providers' public keys, and Kerberos's replay cache.
func (ls *Listeners) SavedStates() []SavedState {
	return []SavedState{{
		File:    "millrace-oauth-keys",
		Save:    func() ([]byte, error) { return oauth.SaveKeys(ls.validators()) },
		Restore: func(saved []byte) error { return oauth.RestoreKeys(ls.validators(), saved) },
	}, {
		File: "millrace-kerberos-replays", Save: ls.saveReplays, Restore: kerberos.RestoreReplays,
	}}
}

func (ls *Listeners) saveReplays() ([]byte, error) {
	for name := range ls.byName {
		if ls.Get(name).Kerberos() != nil {
			return kerberos.SaveReplays(), nil
		}
	}
	return nil, nil
}
