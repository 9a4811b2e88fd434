package security

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	"software.sslmate.com/src/go-pkcs12"
)

// trustedKeyUsageOID is the attribute with which Java marks a certificate as trusted.
const trustedKeyUsageOID = "2.16.840.1.113894.746875.1.1"

func (s keyStore) readPKCS12(data []byte, withKey bool) (held contents, err error) {
	if !withKey {
		if held.trusted, err = pkcs12.DecodeTrustStore(data, s.Password); err == nil {
			return held, nil
		}
	}
	key, first, rest, keyErr := pkcs12.DecodeChain(data, s.Password)
	switch {
	case errors.Is(keyErr, pkcs12.ErrIncorrectPassword):
		return held, fmt.Errorf("%s.password is wrong", s.Setting)
	case keyErr != nil:
		return held, cmp.Or(err, keyErr)
	}
	held = contents{key: key, chain: append([]*x509.Certificate{first}, rest...)}
	// As in Java, a key vouches for its own certificate, and not for the issuers that come with it.
	if own := held.ownCertificate(); own != nil && !withKey {
		held.trusted = []*x509.Certificate{own}
		if hasTrustedEntry(data, s.Password) {
			held.trusted = append(held.trusted, trustedEntries(own, held.chain)...)
		}
	}
	return held, nil
}

// hasTrustedEntry reports whether a store marks any certificate as trusted. Beside a key, the library shows that
// mark only by refusing to convert it.
func hasTrustedEntry(data []byte, password string) bool {
	_, err := pkcs12.ToPEM(data, password) //nolint:staticcheck // deprecated for its output, which is not used
	return err != nil && strings.HasSuffix(err.Error(), trustedKeyUsageOID)
}

// trustedEntries picks the marked certificates of a store that has some. keytool writes them after the key's chain.
func trustedEntries(own *x509.Certificate, all []*x509.Certificate) []*x509.Certificate {
	chain := chainFrom(own, all)
	if !slices.EqualFunc(chain, all[:len(chain)], (*x509.Certificate).Equal) {
		return nil
	}
	// The last is marked even if it continues the chain, since at least one is.
	return all[min(len(chain), len(all)-1):]
}
