package security

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace-broker/millrace/internal/config"
)

// UserPrefix turns a user's name into a principal.
const UserPrefix = "User:"

const plainMechanism = "PLAIN"

// Identity is what a peer has proved.
type Identity struct {
	Principal string
	// Token and TokenExpiry are zero unless the peer logged in with a delegation token.
	Token       string
	TokenExpiry time.Time

	secretDigest [sha256.Size]byte // of the PLAIN password or SCRAM's stored key, to tell when that changes
}

// SessionEnd returns when a login that is made now must be repeated, or zero for never.
func (i Identity) SessionEnd(maxSession time.Duration) time.Time {
	end := time.Now().Add(maxSession)
	if maxSession <= 0 || !i.TokenExpiry.IsZero() && i.TokenExpiry.Before(end) {
		return i.TokenExpiry
	}
	return end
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
	// Its errors are for the log: they tell a wrong name from a wrong password.
	Step(message []byte) (reply []byte, proved *Identity, err error)
}

// mechanism is one of a listener's ways to log in.
type mechanism struct {
	name       string
	modules    []loginModule
	maxSession time.Duration
}

func loadMechanisms(listener string, enabled []config.Mechanism) ([]mechanism, error) {
	var mechanisms []mechanism
	for _, m := range enabled {
		name := m.Name
		if _, isSCRAM := ParseSCRAM(name); !isSCRAM && name != plainMechanism {
			return nil, fmt.Errorf("sasl.enabled.mechanisms includes %.40q, which Millrace lacks; choose from PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512", name)
		}
		modules, err := loadModules(m.JAAS, listener, name)
		if err != nil {
			return nil, err
		}
		if name == plainMechanism && !slices.ContainsFunc(modules, func(m loginModule) bool { return m.class == plainModule }) {
			return nil, fmt.Errorf("PLAIN has no users; give a PlainLoginModule in listener.name.%s.plain.sasl.jaas.config, "+
				"or in section KafkaServer of the JAAS file", strings.ToLower(listener))
		}
		mechanisms = append(mechanisms, mechanism{name, modules, m.MaxSession})
	}
	if len(mechanisms) == 0 {
		return nil, errors.New("sasl.enabled.mechanisms is empty")
	}
	return mechanisms, nil
}

func loadModules(from config.JAAS, listener, mechanism string) ([]loginModule, error) {
	key := strings.ToLower("listener.name." + listener + "." + mechanism + ".sasl.jaas.config")
	return readModules(from, key, strings.ToLower(listener)+".KafkaServer", "KafkaServer")
}

func errActingForAnother(name string) error {
	return fmt.Errorf("%.100q asks to act as another user", name)
}

// plainServer is the server's side of RFC 4616. Its users are the user_NAME options of its modules.
type plainServer []loginModule

func (modules plainServer) Step(message []byte) ([]byte, *Identity, error) {
	parts := strings.SplitN(string(message), "\x00", 4)
	if len(parts) != 3 || parts[1] == "" || parts[2] == "" {
		return nil, nil, errors.New("the PLAIN message is malformed")
	}
	actingFor, name, password := parts[0], parts[1], parts[2]
	if actingFor != "" && actingFor != name {
		return nil, nil, errActingForAnother(name)
	}
	expected := modules.password(name)
	// Comparing digests hides the password's length too.
	want, got := sha256.Sum256([]byte(expected)), sha256.Sum256([]byte(password))
	switch {
	case subtle.ConstantTimeCompare(want[:], got[:]) == 1:
		return nil, &Identity{Principal: UserPrefix + name, secretDigest: want}, nil
	case expected == "":
		return nil, nil, fmt.Errorf("%.100q is no PLAIN user", name)
	}
	return nil, nil, fmt.Errorf("wrong password for %.100q", UserPrefix+name)
}

// password returns "" for a name that is no user's.
func (modules plainServer) password(name string) (password string) {
	for _, m := range modules {
		if m.class == plainModule {
			password = cmp.Or(password, m.options["user_"+name])
		}
	}
	return password
}
