package security

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"
)

// UserPrefix turns a user's name into a principal.
const UserPrefix = "User:"

// Identity is what a peer has proved.
type Identity struct {
	Principal string
	// Expiry is when the proof ceases to hold, and the session with it. Zero means never.
	Expiry time.Time
	// DelegationToken is the id of the one that the peer logged in with, if any.
	DelegationToken string

	secretDigest [sha256.Size]byte // of the PLAIN password or SCRAM's stored key, to tell when that changes
}

// SessionEnd returns when a login that is made now must be repeated, or zero for never.
func (i Identity) SessionEnd(maxSession time.Duration) time.Time {
	end := time.Now().Add(maxSession)
	if maxSession <= 0 || !i.Expiry.IsZero() && i.Expiry.Before(end) {
		return i.Expiry
	}
	return end
}

func (i Identity) user() string { return strings.TrimPrefix(i.Principal, UserPrefix) }

// checkSecret compares the user's present secret with the one that was proved.
func (i Identity) checkSecret(secret []byte) error {
	switch {
	case len(secret) == 0:
		return errUserGone
	case sha256.Sum256(secret) != i.secretDigest:
		return ErrPasswordChanged
	}
	return nil
}

// Accounts finds SCRAM credentials.
type Accounts interface {
	User(mechanism SCRAM, name string) (Credential, bool)
	// Token finds a delegation token that has not expired.
	Token(mechanism SCRAM, id string) (Credential, Identity, bool)
}

// Exchange is the server's side of one login.
type Exchange interface {
	// Step answers the client's next message, and returns an identity once that is proved.
	// Its errors are for the log: they tell a wrong name from a wrong password. A reply beside an error is
	// a refusal that the client must be sent, and may acknowledge, before the login fails.
	Step(ctx context.Context, message []byte) (reply []byte, proved *Identity, err error)
}

func errActingForAnother(name string) error {
	return fmt.Errorf("%.100q asks to act as another user", name)
}
