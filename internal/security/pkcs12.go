package security

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"

	"software.sslmate.com/src/go-pkcs12"
)

func (s keyStore) readPKCS12(data []byte, withKey bool) (held contents, err error) {
	if !withKey {
		if held.trusted, err = pkcs12.DecodeTrustStore(data, s.password); err == nil {
			return held, nil
		}
	}
	key, first, rest, keyErr := pkcs12.DecodeChain(data, s.password)
	switch {
	case errors.Is(keyErr, pkcs12.ErrIncorrectPassword):
		return held, fmt.Errorf("%s.password is wrong", s.setting)
	case keyErr != nil:
		return held, cmp.Or(err, keyErr)
	}
	all := append([]*x509.Certificate{first}, rest...)
	return contents{key: key, chain: all, trusted: all}, nil
}
