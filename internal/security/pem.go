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

var (
	// pemBlock does not rely on line breaks, which a properties file or a variable turns into spaces, or drops.
	pemBlock  = regexp.MustCompile(`^[A-Z0-9 ]+-----([^-]*)-----END [A-Z0-9 ]+-----`)
	pemHeader = regexp.MustCompile(`(?m)^[ \t]*[\w-]+:.*\n`)
)

// parsePEM trusts every certificate, since PEM cannot mark one, and takes the first key.
func (r *storeReader) parsePEM(text string) error {
	var key []byte
	for i, block := range strings.Split(text, pemOpening)[1:] {
		var err error
		switch label, _, _ := strings.Cut(block, "-----"); {
		case strings.HasSuffix(label, "CERTIFICATE"):
			err = r.addPEMCertificate(block)
		case strings.HasSuffix(label, "PRIVATE KEY") && r.withKeys && key == nil:
			key, err = r.pemKey(label, block)
		}
		if err != nil {
			return fmt.Errorf("PEM block %d: %w", i+1, err)
		}
	}
	if key == nil {
		return nil
	}
	return r.addKey("", key, r.trusted)
}

func decodePEM(block string) ([]byte, error) {
	match := pemBlock.FindStringSubmatch(pemHeader.ReplaceAllString(block, ""))
	if match == nil {
		return nil, errors.New("it has no END line")
	}
	return base64.StdEncoding.DecodeString(strings.Join(strings.Fields(match[1]), ""))
}

func (r *storeReader) addPEMCertificate(block string) error {
	der, err := decodePEM(block)
	if err != nil {
		return err
	}
	c, err := r.certificate(der)
	if c != nil {
		r.trusted = append(r.trusted, c)
	}
	return err
}

// pemKey returns a key in PKCS#8.
func (r *storeReader) pemKey(label, block string) ([]byte, error) {
	if strings.Contains(block, "Proc-Type:") {
		return nil, errors.New("the key is encrypted in OpenSSL's old way; convert it with openssl pkcs8 -topk8")
	}
	der, err := decodePEM(block)
	if err != nil {
		return nil, err
	}
	var key crypto.PrivateKey
	switch label {
	case "PRIVATE KEY":
		return der, nil
	case "ENCRYPTED PRIVATE KEY":
		if cmp.Or(r.KeyPassword, r.Password) == "" {
			return nil, errors.New("the key is encrypted; set ssl.key.password")
		}
		return r.decryptKey(der)
	case "RSA PRIVATE KEY":
		key, err = x509.ParsePKCS1PrivateKey(der)
	case "EC PRIVATE KEY":
		key, err = x509.ParseECPrivateKey(der)
	default:
		err = fmt.Errorf("a %.40q is not supported; use a key of RSA, ECDSA or Ed25519 in PKCS#8", label)
	}
	if err != nil {
		return nil, err
	}
	return x509.MarshalPKCS8PrivateKey(key)
}
