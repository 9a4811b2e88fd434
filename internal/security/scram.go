package security

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"slices"
	"strconv"
	"strings"
)

// SCRAM is one of the SCRAM mechanisms, numbered as in Kafka's protocol.
type SCRAM int8

// The mechanisms.
const (
	SHA256 SCRAM = 1
	SHA512 SCRAM = 2
)

// SCRAMs lists the mechanisms.
var SCRAMs = []SCRAM{SHA256, SHA512}

// The iteration counts that Kafka accepts.
const (
	MinIterations = 4096
	MaxIterations = 16384
)

// ParseSCRAM returns the mechanism of that name.
func ParseSCRAM(name string) (SCRAM, bool) {
	i := slices.IndexFunc(SCRAMs, func(m SCRAM) bool { return m.String() == name })
	return SCRAMs[max(i, 0)], i >= 0
}

func (m SCRAM) String() string { return "SCRAM-SHA-" + strconv.Itoa(8*m.hash().Size()) }

func (m SCRAM) hash() hash.Hash {
	if m == SHA256 {
		return sha256.New()
	}
	return sha512.New()
}

func (m SCRAM) digest(data []byte) []byte {
	h := m.hash()
	h.Write(data)
	return h.Sum(nil)
}

func (m SCRAM) sign(key []byte, message string) []byte {
	mac := hmac.New(m.hash, key)
	mac.Write([]byte(message))
	return mac.Sum(nil)
}

// Credential is what a server keeps of a password (RFC 5802).
type Credential struct {
	Salt, StoredKey, ServerKey []byte
	Iterations                 int
}

// FromPassword derives a credential with a fresh salt. Like Kafka, it takes the password's bytes as they are.
func (m SCRAM) FromPassword(password string, iterations int) (Credential, error) {
	salt := []byte(rand.Text())
	salted, err := pbkdf2.Key(m.hash, password, salt, iterations, m.hash().Size())
	return m.FromSaltedPassword(salt, salted, iterations), err
}

// FromSaltedPassword derives a credential from what an admin client sends.
func (m SCRAM) FromSaltedPassword(salt, salted []byte, iterations int) Credential {
	return Credential{
		Salt: slices.Clone(salt), Iterations: iterations,
		StoredKey: m.digest(m.sign(salted, "Client Key")), ServerKey: m.sign(salted, "Server Key"),
	}
}

var toBase64 = base64.StdEncoding.EncodeToString

// Encode returns the credential as a user's config node holds it.
func (c Credential) Encode() string {
	return fmt.Sprintf("salt=%s,stored_key=%s,server_key=%s,iterations=%d",
		toBase64(c.Salt), toBase64(c.StoredKey), toBase64(c.ServerKey), c.Iterations)
}

// DecodeCredential undoes Encode.
func DecodeCredential(text string) (c Credential, err error) {
	fields := attributes(text)
	var errs [4]error
	c.Salt, errs[0] = base64.StdEncoding.DecodeString(fields.get("salt"))
	c.StoredKey, errs[1] = base64.StdEncoding.DecodeString(fields.get("stored_key"))
	c.ServerKey, errs[2] = base64.StdEncoding.DecodeString(fields.get("server_key"))
	c.Iterations, errs[3] = strconv.Atoi(fields.get("iterations"))
	if errors.Join(errs[:]...) != nil || len(c.StoredKey) == 0 || len(c.ServerKey) == 0 || c.Iterations < MinIterations {
		return Credential{}, errors.New("the stored SCRAM credential is malformed")
	}
	return c, nil
}

// attributes are key=value,key=value.
type attributes string

// get returns a key's first value, so that no extension overrides what comes before it.
func (a attributes) get(key string) string {
	for field := range strings.SplitSeq(string(a), ",") {
		if name, value, _ := strings.Cut(field, "="); strings.TrimSpace(name) == key {
			return value
		}
	}
	return ""
}
