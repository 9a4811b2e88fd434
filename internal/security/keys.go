package security

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/millrace-broker/millrace/internal/security/certpath"
)

// keyEntry is a key that TLS can use.
type keyEntry struct {
	alias string
	key   crypto.Signer
	chain []*x509.Certificate // its own certificate first
}

func (e keyEntry) forTLS() tls.Certificate {
	own := tls.Certificate{PrivateKey: e.key, Leaf: e.chain[0]}
	for _, c := range e.chain {
		own.Certificate = append(own.Certificate, c.Raw)
	}
	return own
}

// addKey adds a key in PKCS#8, with its certificate and its issuers from among certificates.
func (r *storeReader) addKey(alias string, der []byte, certificates []*x509.Certificate) error {
	key, err := parseKey(der)
	if err != nil {
		return r.skipIfUnsupported(err)
	}
	own := certificateOf(key, certificates)
	if own == nil {
		r.skipped = append(r.skipped, errors.New("it holds no certificate for its private key"))
		return nil
	}
	r.keys = append(r.keys, keyEntry{alias, key, certpath.Chain(own, certificates)})
	return nil
}

func certificateOf(key crypto.Signer, certificates []*x509.Certificate) *x509.Certificate {
	public := key.Public().(interface{ Equal(crypto.PublicKey) bool })
	for _, c := range certificates {
		if public.Equal(c.PublicKey) {
			return c
		}
	}
	return nil
}

// parseKey reads a key in PKCS#8, and refuses one with which Go's TLS cannot sign.
func parseKey(der []byte) (crypto.Signer, error) {
	const minRSABits, minCurveBits = 1024, 256
	const maxKeyBytes = 10 << 10 // RSA of 16,384 bits; checking a longer one would take long
	var info struct {
		Version   int
		Algorithm pkix.AlgorithmIdentifier
	}
	if _, err := asn1.Unmarshal(der, &info); err != nil || len(der) > maxKeyBytes {
		return nil, errors.New("a key is damaged")
	}
	kind := certpath.KeyKind(info.Algorithm.Algorithm)
	parsed, err := x509.ParsePKCS8PrivateKey(der)
	switch key := parsed.(type) {
	case *rsa.PrivateKey:
		if err == nil && key.N.BitLen() >= minRSABits {
			return key, nil
		}
		kind = "RSA that is damaged or shorter than 1,024 bits"
	case *ecdsa.PrivateKey:
		if err == nil && key.Params().BitSize >= minCurveBits {
			return key, nil
		}
	case ed25519.PrivateKey:
		return key, nil
	}
	return nil, fmt.Errorf("a key is %s, which is %w; "+
		"have a certificate issued for a key of plain RSA, P-256, P-384, P-521 or Ed25519", kind, certpath.ErrUnsupported)
}

// sortKeys puts first the key that Kafka would show a Java client, since that is the one known to work. Such a client
// prefers ECDSA, and Kafka's key manager takes the first alias of a hash table that has the right kind of key.
func sortKeys(keys []keyEntry) {
	buckets := uint32(16)
	for len(keys) > int(buckets/4*3) {
		buckets *= 2
	}
	bucket := func(e keyEntry) uint32 {
		var hash uint32
		for _, unit := range utf16.Encode([]rune(strings.ToLower(e.alias))) {
			hash = 31*hash + uint32(unit)
		}
		return (hash ^ hash>>16) % buckets
	}
	kind := func(e keyEntry) int {
		return slices.Index([]x509.PublicKeyAlgorithm{x509.ECDSA, x509.Ed25519, x509.RSA}, e.chain[0].PublicKeyAlgorithm)
	}
	slices.SortStableFunc(keys, func(a, b keyEntry) int {
		return cmp.Or(cmp.Compare(kind(a), kind(b)), cmp.Compare(bucket(a), bucket(b)))
	})
}
