package security

import (
	"cmp"
	"crypto"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const pemOpening = "-----BEGIN "

// pemBlock does not rely on line breaks, which a properties file or a variable turns into spaces, or drops.
var pemBlock = regexp.MustCompile(`^([A-Z0-9 ]+)-----([^-]*)-----END [A-Z0-9 ]+-----`)

func (s keyStore) readPEM(text string, withKey bool) (held contents, err error) {
	for i, rest := range strings.Split(text, pemOpening)[1:] {
		opening, _, _ := strings.Cut(rest, "-----")
		if opening != "CERTIFICATE" && (!withKey || !strings.HasSuffix(opening, "PRIVATE KEY")) {
			continue
		}
		if err := s.addPEMBlock(&held, rest); err != nil {
			return held, fmt.Errorf("PEM block %d: %w", i+1, err)
		}
	}
	held.trusted = held.chain
	return held, nil
}

func (s keyStore) addPEMBlock(held *contents, text string) error {
	if strings.Contains(text, "Proc-Type:") {
		return errors.New("the key is encrypted in OpenSSL's old way; convert it with openssl pkcs8 -topk8")
	}
	match := pemBlock.FindStringSubmatch(text)
	if match == nil {
		return errors.New("it has no END line")
	}
	der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(match[2]), ""))
	if err != nil {
		return err
	}
	if kind := match[1]; kind != "CERTIFICATE" {
		if held.key == nil {
			held.key, err = s.parseKey(kind, der)
		}
		return err
	}
	certificate, err := x509.ParseCertificate(der)
	held.chain = append(held.chain, certificate)
	return err
}

func (s keyStore) parseKey(kind string, der []byte) (crypto.PrivateKey, error) {
	switch kind {
	case "RSA PRIVATE KEY":
		return x509.ParsePKCS1PrivateKey(der)
	case "EC PRIVATE KEY":
		return x509.ParseECPrivateKey(der)
	case "ENCRYPTED PRIVATE KEY":
		return decryptKey(der, cmp.Or(s.KeyPassword, s.Password))
	}
	return x509.ParsePKCS8PrivateKey(der)
}
