package security

import (
	"crypto/sha256"
	"errors"
	"strings"
)

// The reasons why a login no longer holds.
var (
	ErrPasswordChanged = errors.New("the password has changed")

	errUserGone     = errors.New("the user has been deleted")
	errTokenEnded   = errors.New("the delegation token has expired or been deleted")
	errMechanismOff = errors.New("the mechanism has been disabled")
)

// Recheck returns why what a peer once proved with a mechanism would not be accepted now, or nil.
func (l *Listener) Recheck(mechanism string, proved Identity, accounts Accounts) error {
	m := l.mechanism(mechanism)
	if m == nil {
		return errMechanismOff
	}
	scram, isSCRAM := ParseSCRAM(mechanism)
	if proved.Token != "" {
		if _, _, valid := accounts.Token(scram, proved.Token); !valid {
			return errTokenEnded
		}
		return nil
	}
	name := strings.TrimPrefix(proved.Principal, UserPrefix)
	secret := []byte(plainServer(m.modules).password(name))
	if isSCRAM {
		credential, _ := accounts.User(scram, name)
		secret = credential.StoredKey
	}
	switch {
	case len(secret) == 0:
		return errUserGone
	case sha256.Sum256(secret) != proved.secretDigest:
		return ErrPasswordChanged
	}
	return nil
}

// HasPLAINUser reports whether any listener has a password for a user.
func (ls *Listeners) HasPLAINUser(name string) bool {
	for _, l := range ls.byName {
		if m := l.Load().mechanism(plainMechanism); m != nil && plainServer(m.modules).password(name) != "" {
			return true
		}
	}
	return false
}
