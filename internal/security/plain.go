package security

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl/plain"
)

const plainMechanism = "PLAIN"

// plainServer is the server's side of RFC 4616. Its users are the user_NAME options of its modules.
type plainServer []loginModule

func loadPlainAcceptor(s mechanismSettings, _ acceptor) (acceptor, error) {
	if !slices.ContainsFunc(s.modules, func(m loginModule) bool { return m.class == plainModule }) {
		return nil, fmt.Errorf("PLAIN has no users; give a PlainLoginModule in listener.name.%s.plain.sasl.jaas.config, "+
			"or in section KafkaServer of the JAAS file", strings.ToLower(s.listener))
	}
	return plainServer(s.modules), nil
}

func (modules plainServer) begin(Accounts) Exchange { return modules }

func (modules plainServer) recheck(proved Identity, _ Accounts) error {
	return proved.checkSecret([]byte(modules.password(proved.user())))
}

func (modules plainServer) Step(_ context.Context, message []byte) ([]byte, *Identity, error) {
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

func loadPlainLogin(s mechanismSettings, _ ownLogin) (ownLogin, error) {
	options, found := findLogin(s.modules, plainModule)
	if !found {
		return nil, errNoPassword
	}
	auth := plain.Auth{User: options["username"], Pass: options["password"]}
	return passwordLogin{auth.AsMechanism(), auth.User}, nil
}
