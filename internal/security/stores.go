package security

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-broker/millrace/internal/config"
)

// maxFileBytes is far above any bundle of certificates, and stops a path that names the wrong thing.
const maxFileBytes = 16 << 20

var (
	jksMagic   = []byte{0xfe, 0xed, 0xfe, 0xed}
	jceksMagic = []byte{0xce, 0xce, 0xce, 0xce}
)

// keyStore reads the keys or certificates that settings name.
type keyStore config.KeyStore

// contents is what a store holds. chain has the certificate of key and its issuers, in any order.
type contents struct {
	key     crypto.PrivateKey
	chain   []*x509.Certificate
	trusted []*x509.Certificate
}

// ownCertificate returns the certificate of the key, or nil.
func (c contents) ownCertificate() *x509.Certificate {
	signer, ok := c.key.(crypto.Signer)
	if !ok {
		return nil
	}
	public, ok := signer.Public().(interface{ Equal(crypto.PublicKey) bool })
	for _, certificate := range c.chain {
		if ok && public.Equal(certificate.PublicKey) {
			return certificate
		}
	}
	return nil
}

func (s keyStore) given() bool { return s.Location != "" || s.Text != "" }

func (s keyStore) blame(err error) error {
	if s.Location == "" {
		return fmt.Errorf("the PEM text in %s.*: %w", s.Setting, err)
	}
	return fmt.Errorf("%s.location %q: %w", s.Setting, s.Location, err)
}

// identity returns the key and its certificates, or none if no store is given.
func (s keyStore) identity() ([]tls.Certificate, error) {
	if !s.given() {
		return nil, nil
	}
	held, err := s.read(true)
	if err != nil {
		return nil, s.blame(err)
	}
	signer, ok := held.key.(crypto.Signer)
	if !ok {
		return nil, s.blame(errors.New("it holds no RSA, ECDSA or Ed25519 private key"))
	}
	own := held.ownCertificate()
	if own == nil {
		return nil, s.blame(errors.New("it holds no certificate for its private key"))
	}
	identity := tls.Certificate{PrivateKey: signer, Leaf: own}
	for _, c := range chainFrom(identity.Leaf, held.chain) {
		identity.Certificate = append(identity.Certificate, c.Raw)
	}
	return []tls.Certificate{identity}, nil
}

// chainFrom orders leaf's issuers as TLS sends them, and leaves out what else a store holds.
func chainFrom(leaf *x509.Certificate, others []*x509.Certificate) []*x509.Certificate {
	chain := []*x509.Certificate{leaf}
	for {
		last := chain[len(chain)-1]
		next := slices.IndexFunc(others, func(c *x509.Certificate) bool {
			return bytes.Equal(c.RawSubject, last.RawIssuer) && !slices.ContainsFunc(chain, c.Equal)
		})
		if next < 0 {
			return chain
		}
		chain = append(chain, others[next])
	}
}

// authorities returns whom to trust. With no store given it is nil, which stands for the machine's own list.
func (s keyStore) authorities() (*x509.CertPool, error) {
	if !s.given() {
		return nil, nil
	}
	held, err := s.read(false)
	if err == nil && len(held.trusted) == 0 {
		err = errors.New("it holds no certificate")
	}
	if err != nil {
		return nil, s.blame(err)
	}
	pool := x509.NewCertPool()
	for _, c := range held.trusted {
		pool.AddCert(c)
	}
	return pool, nil
}

// read goes by the bytes and not by the stated type, as a "JKS" file is often PKCS#12.
func (s keyStore) read(withKey bool) (held contents, err error) {
	data := []byte(s.Text)
	if s.Location != "" {
		if s.Text != "" {
			return held, errors.New("PEM text is given in the settings too; keep one of them")
		}
		if data, err = readFile(s.Location); err != nil {
			return held, err
		}
	}
	defer func() {
		if recover() != nil { // the libraries hand unchecked lengths to their ciphers
			err = errors.New("an encrypted part of it is damaged")
		}
	}()
	switch text := config.DecodeText(data); {
	case bytes.HasPrefix(data, jksMagic):
		return s.readJKS(data, withKey)
	case bytes.HasPrefix(data, jceksMagic):
		return held, errors.New("it is a JCEKS store; convert it with keytool -importkeystore -deststoretype pkcs12")
	case strings.Contains(text, pemOpening):
		return s.readPEM(text, withKey)
	case bytes.HasPrefix(data, []byte{0x30}): // an ASN.1 sequence
		return s.readPKCS12(data, withKey)
	}
	return held, errors.New("it is not PEM, PKCS#12 or JKS")
}

func readFile(path string) ([]byte, error) {
	data, err := config.ReadAtMost(path, maxFileBytes+1)
	if len(data) > maxFileBytes {
		err = fmt.Errorf("it is larger than %d MiB", maxFileBytes>>20)
	}
	return data, err
}
