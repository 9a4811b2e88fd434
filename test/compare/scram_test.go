//go:build integration && linux

package compare

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"hash"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// thriftySCRAM logs in to one broker as [harness.PlainUser], and salts the password only once, as RFC 5802 allows.
// franz-go does it for each login, which costs the client many times what the login costs the broker.
type thriftySCRAM struct {
	security.SCRAM
	hash func() hash.Hash

	once       sync.Once
	clientKey  []byte
	credential security.Credential
	err        error
}

func newThriftySCRAM(mechanism security.SCRAM) *thriftySCRAM {
	hashes := map[security.SCRAM]func() hash.Hash{security.SHA256: sha256.New, security.SHA512: sha512.New}
	return &thriftySCRAM{SCRAM: mechanism, hash: hashes[mechanism]}
}

func (m *thriftySCRAM) Name() string { return m.String() }

func (m *thriftySCRAM) Authenticate(context.Context, string) (sasl.Session, []byte, error) {
	s := &scramSession{thriftySCRAM: m, first: "n=" + harness.PlainUser + ",r=" + rand.Text()}
	return s, []byte("n,," + s.first), nil
}

func (m *thriftySCRAM) deriveKeys(encodedSalt string) {
	var salt, salted []byte
	if salt, m.err = base64.StdEncoding.DecodeString(encodedSalt); m.err != nil {
		return
	}
	salted, m.err = pbkdf2.Key(m.hash, harness.UserPassword, salt, security.MinIterations, m.hash().Size())
	m.clientKey, m.credential = m.sign(salted, "Client Key"), m.FromSaltedPassword(salt, salted, security.MinIterations)
}

func (m *thriftySCRAM) sign(key []byte, message string) []byte {
	mac := hmac.New(m.hash, key)
	mac.Write([]byte(message))
	return mac.Sum(nil)
}

type scramSession struct {
	*thriftySCRAM
	first string
	// last is what the broker must end with. It is empty until the proof is sent.
	last string
}

func (s *scramSession) Challenge(reply []byte) (done bool, next []byte, err error) {
	if s.last != "" && string(reply) == s.last {
		return true, nil, nil
	}
	fields := strings.Split(string(reply), ",") // nonce, salt and iterations
	if s.last != "" || len(fields) < 3 {
		return false, nil, fmt.Errorf("the broker answers %q", reply)
	}
	s.once.Do(func() { s.deriveKeys(strings.TrimPrefix(fields[1], "s=")) })
	final := "c=biws," + fields[0]
	transcript := s.first + "," + string(reply) + "," + final
	proof := s.sign(s.credential.StoredKey, transcript)
	subtle.XORBytes(proof, proof, s.clientKey)
	s.last = "v=" + base64.StdEncoding.EncodeToString(s.sign(s.credential.ServerKey, transcript))
	return false, []byte(final + ",p=" + base64.StdEncoding.EncodeToString(proof)), s.err
}
