package security

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security/certpath"
	"github.com/millrace-broker/millrace/internal/security/pbe"
)

// Bounds on one store.
const (
	// maxFileBytes is far above any bundle of certificates, and stops a path that names the wrong thing.
	maxFileBytes = 16 << 20
	// maxIterations takes some seconds. Java allows 5,000,000 each for the MAC, the certificates and a key.
	maxIterations   = 20_000_000
	maxKeys         = 256
	maxCertificates = 10_000
)

// keyStore reads the keys or certificates that settings name.
type keyStore config.KeyStore

// contents is what a store holds.
type contents struct {
	format  string
	keys    []keyEntry // the preferred first
	trusted []*x509.Certificate
	skipped []error // for the entries that Java could use, and Millrace cannot
}

func (s keyStore) given() bool { return s.Location != "" || s.Text != "" }

func (s keyStore) blame(err error) error {
	if s.Location == "" {
		return fmt.Errorf("the PEM text in %s.*: %w", s.Setting, err)
	}
	return fmt.Errorf("%s.location %q: %w", s.Setting, s.Location, err)
}

// asKeyStore returns at least one key, unless no store is given.
func (s keyStore) asKeyStore() (contents, error) {
	if !s.given() {
		return contents{}, nil
	}
	held, err := s.read(true)
	if err == nil && len(held.keys) == 0 {
		err = held.whyEmpty("it holds no private key")
	}
	if err != nil {
		return contents{}, s.blame(err)
	}
	sortKeys(held.keys)
	return held, nil
}

// asTrustStore returns at least one trusted certificate, unless no store is given.
func (s keyStore) asTrustStore() (contents, error) {
	if !s.given() {
		return contents{}, nil
	}
	held, err := s.read(false)
	if err == nil && len(held.trusted) == 0 {
		err = held.whyEmpty("it holds no certificate")
	}
	if err != nil {
		return contents{}, s.blame(err)
	}
	return held, nil
}

func (c contents) whyEmpty(otherwise string) error {
	if len(c.skipped) > 0 {
		return c.skipped[0]
	}
	return errors.New(otherwise)
}

func (s keyStore) read(withKeys bool) (_ contents, err error) {
	data := []byte(s.Text)
	if s.Location != "" {
		if s.Text != "" {
			return contents{}, errors.New("PEM text is given in the settings too; keep one of them")
		}
		if data, err = readFile(s.Location); err != nil {
			return contents{}, err
		}
	}
	r := storeReader{keyStore: s, withKeys: withKeys, budget: pbe.Budget{Iterations: maxIterations}}
	err = r.parse(data)
	return r.contents, err
}

func readFile(path string) ([]byte, error) {
	data, err := config.ReadAtMost(path, maxFileBytes+1)
	if len(data) > maxFileBytes {
		err = fmt.Errorf("it is larger than %d MiB", maxFileBytes>>20)
	}
	return data, err
}

// storeReader gathers the contents of one store.
type storeReader struct {
	keyStore
	contents
	withKeys bool // false for a trust store

	budget                     pbe.Budget
	keysSeen, certificatesSeen int
}

// parse goes by the bytes and not by the stated type, as a "JKS" file is often PKCS#12.
func (r *storeReader) parse(data []byte) error {
	switch {
	case bytes.HasPrefix(data, jksMagic):
		r.format = "JKS"
		return r.parseJKS(data)
	case bytes.HasPrefix(data, jceksMagic):
		r.format = "JCEKS"
		return r.parseJKS(data)
	}
	if text := config.DecodeText(data); strings.Contains(text, pemOpening) {
		r.format = "PEM"
		return r.parsePEM(text)
	}
	if bytes.HasPrefix(data, []byte{0x30}) { // an ASN.1 sequence
		r.format = "PKCS#12"
		return r.parsePKCS12(data)
	}
	return errors.New("it is not PEM, PKCS#12, JKS or JCEKS")
}

// certificate returns nil for one that is skipped, so that it does not spoil the rest of a bundle.
func (r *storeReader) certificate(der []byte) (*x509.Certificate, error) {
	r.certificatesSeen++
	if r.certificatesSeen > maxCertificates {
		return nil, fmt.Errorf("it holds more than %d certificates", maxCertificates)
	}
	c, err := certpath.Parse(der)
	return c, r.skipIfUnsupported(err)
}

func (r *storeReader) skipIfUnsupported(err error) error {
	if errors.Is(err, certpath.ErrUnsupported) {
		r.skipped = append(r.skipped, err)
		return nil
	}
	return err
}

func (r *storeReader) countKey() error {
	r.keysSeen++
	if r.keysSeen > maxKeys {
		return fmt.Errorf("it holds more than %d keys", maxKeys)
	}
	return nil
}

// decryptKey returns a key in PKCS#8.
func (r *storeReader) decryptKey(encrypted []byte) ([]byte, error) {
	plain, err := r.budget.DecryptKey(encrypted, cmp.Or(r.KeyPassword, r.Password))
	if errors.Is(err, pbe.ErrWrongPassword) {
		return nil, errors.New("a key cannot be decrypted; check ssl.key.password, which must open every key in the store")
	}
	return plain, err
}

// checksIntegrity is false for a trust store without a password, which Java reads unchecked.
func (r *storeReader) checksIntegrity() bool { return r.withKeys || r.Password != "" }

func (r *storeReader) wrongPassword() error { return fmt.Errorf("%s.password is wrong", r.Setting) }
