package oauth

import (
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/go-jose/go-jose/v4"
)

const (
	minRSABits = 2048
	// These bound the work that one forged token can cause.
	maxRSABits = 8192
	maxKeys    = 100
)

// algorithms has neither "none" nor HMAC, with which a public key could serve as the secret.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// keySet is a provider's public keys for signatures.
type keySet []jose.JSONWebKey

// publicMembers is what counts in a JWK. Private parts and certificates are left out, so that they cannot spoil a key.
type publicMembers struct {
	Type      string `json:"kty"`
	ID        string `json:"kid,omitempty"`
	Algorithm string `json:"alg,omitempty"`
	Use       string `json:"use,omitempty"`
	N         string `json:"n,omitempty"`
	E         string `json:"e,omitempty"`
	Curve     string `json:"crv,omitempty"`
	X         string `json:"x,omitempty"`
	Y         string `json:"y,omitempty"`
}

// parseKeySet reads a JWKS, and skips the keys that it cannot use. anyUse takes those that are meant for encryption too.
func parseKeySet(data []byte, anyUse bool) (keySet, error) {
	var document struct{ Keys []json.RawMessage }
	if json.Unmarshal(data, &document) != nil {
		return nil, errors.New("it is no JSON Web Key Set")
	}
	var keys keySet
	for _, raw := range document.Keys {
		if key, ok := parseKey(raw); ok && (anyUse || key.Use == "" || key.Use == "sig") {
			keys = append(keys, key)
		}
	}
	switch {
	case len(keys) == 0:
		return nil, fmt.Errorf("it has no key for signatures: RSA of %d to %d bits, EC or Ed25519", minRSABits, maxRSABits)
	case len(keys) > maxKeys:
		return nil, fmt.Errorf("it has more than %d keys", maxKeys)
	}
	return keys, nil
}

func parseKey(raw []byte) (key jose.JSONWebKey, ok bool) {
	var members publicMembers
	if json.Unmarshal(raw, &members) != nil {
		return key, false
	}
	public, err := json.Marshal(members)
	if err != nil || key.UnmarshalJSON(public) != nil || !key.IsPublic() || !key.Valid() {
		return key, false
	}
	if k, isRSA := key.Key.(*rsa.PublicKey); isRSA {
		return key, k.N.BitLen() >= minRSABits && k.N.BitLen() <= maxRSABits
	}
	return key, true
}

func (keys *keySet) has(id string) bool {
	return keys != nil && slices.ContainsFunc(*keys, func(key jose.JSONWebKey) bool { return key.KeyID == id })
}

// verifies reports whether the key that a token names has signed it. If it names none, any may have.
func (keys *keySet) verifies(token *jose.JSONWebSignature) bool {
	header := token.Signatures[0].Header
	for _, key := range *keys {
		if header.KeyID != "" && header.KeyID != key.KeyID || key.Algorithm != "" && key.Algorithm != header.Algorithm {
			continue
		}
		if _, err := token.Verify(key.Key); err == nil {
			return true
		}
	}
	return false
}
