package security

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"
)

// maxFileBytes is far above any bundle of certificates, and stops a path that names the wrong thing.
const maxFileBytes = 16 << 20

var (
	jksMagic   = []byte{0xfe, 0xed, 0xfe, 0xed}
	jceksMagic = []byte{0xce, 0xce, 0xce, 0xce}
)

// keyStore says where keys or certificates are: in a file, or as PEM text in the settings.
type keyStore struct {
	setting               string // the stem of its keys, such as ssl.keystore
	location, text        string
	password, keyPassword string
}

// contents is what a store holds. chain begins with the certificate of key.
type contents struct {
	key     crypto.PrivateKey
	chain   []*x509.Certificate
	trusted []*x509.Certificate
}

func (s keyStore) given() bool { return s.location != "" || s.text != "" }

func (s keyStore) blame(err error) error {
	if s.location == "" {
		return fmt.Errorf("the PEM text in %s.*: %w", s.setting, err)
	}
	return fmt.Errorf("%s.location %q: %w", s.setting, s.location, err)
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
	public, _ := signer.Public().(interface{ Equal(crypto.PublicKey) bool })
	own := slices.IndexFunc(held.chain, func(c *x509.Certificate) bool { return public != nil && public.Equal(c.PublicKey) })
	if own < 0 {
		return nil, s.blame(errors.New("it holds no certificate for its private key"))
	}
	identity := tls.Certificate{PrivateKey: signer, Leaf: held.chain[own]}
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
	data := []byte(s.text)
	if s.location != "" {
		if s.text != "" {
			return held, errors.New("PEM text is given in the settings too; keep one of them")
		}
		if data, err = readFile(s.location); err != nil {
			return held, err
		}
	}
	switch {
	case bytes.HasPrefix(data, jksMagic):
		return s.readJKS(data, withKey)
	case bytes.HasPrefix(data, jceksMagic):
		return held, errors.New("it is a JCEKS store; convert it with keytool -importkeystore -deststoretype pkcs12")
	case bytes.Contains(data, []byte("-----BEGIN ")):
		return s.readPEM(string(data), withKey)
	case bytes.HasPrefix(data, []byte{0x30}): // an ASN.1 sequence
		return s.readPKCS12(data, withKey)
	}
	return held, errors.New("it is not PEM, PKCS#12 or JKS")
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if len(data) > maxFileBytes {
		err = fmt.Errorf("it is larger than %d MiB", maxFileBytes>>20)
	}
	return data, errors.Join(err, f.Close())
}

func (s keyStore) readJKS(data []byte, withKey bool) (held contents, err error) {
	jks := keystore.New(keystore.WithOrderedAliases())
	// The password only checks the file's integrity, once it is read. Java skips that check without one.
	err = jks.Load(bytes.NewReader(data), []byte(s.password))
	unchecked := err != nil && s.password == "" && !withKey && strings.Contains(err.Error(), "invalid digest")
	if err != nil && !unchecked {
		return held, fmt.Errorf("%s.password is wrong, or the file is damaged: %w", s.setting, err)
	}
	for _, alias := range jks.Aliases() {
		encoded, _ := jks.GetPrivateKeyEntryCertificateChain(alias) // none for a trusted entry
		if entry, err := jks.GetTrustedCertificateEntry(alias); err == nil {
			encoded = []keystore.Certificate{entry.Certificate}
		}
		var chain []*x509.Certificate
		for _, e := range encoded {
			c, err := x509.ParseCertificate(e.Content)
			if err != nil {
				return held, fmt.Errorf("entry %q: %w", alias, err)
			}
			chain = append(chain, c)
		}
		held.trusted = append(held.trusted, chain[:min(1, len(chain))]...)
		if !withKey || held.key != nil || !jks.IsPrivateKeyEntry(alias) {
			continue
		}
		entry, err := jks.GetPrivateKeyEntry(alias, []byte(cmp.Or(s.keyPassword, s.password)))
		if err != nil {
			return held, fmt.Errorf("the key %q cannot be decrypted; check ssl.key.password: %w", alias, err)
		}
		if held.key, err = x509.ParsePKCS8PrivateKey(entry.PrivateKey); err != nil {
			return held, fmt.Errorf("entry %q: %w", alias, err)
		}
		held.chain = chain
	}
	return held, nil
}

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

// A properties file or a variable turns PEM's line breaks into spaces, or drops them.
var pemLineBreaks = strings.NewReplacer("-----BEGIN ", "\n-----BEGIN ", "-----END ", "\n-----END ",
	"CERTIFICATE-----", "CERTIFICATE-----\n", "KEY-----", "KEY-----\n")

func (s keyStore) readPEM(text string, withKey bool) (held contents, err error) {
	rest := []byte(pemLineBreaks.Replace(text))
	for {
		var block *pem.Block
		switch block, rest = pem.Decode(rest); {
		case block == nil:
			held.trusted = held.chain
			if withKey && held.key == nil && strings.Contains(text, "Proc-Type:") {
				err = errors.New("the key is encrypted in OpenSSL's old way; convert it with openssl pkcs8 -topk8")
			}
			return held, err
		case block.Type == "CERTIFICATE":
			c, err := x509.ParseCertificate(block.Bytes)
			if err != nil {
				return held, err
			}
			held.chain = append(held.chain, c)
		case withKey && held.key == nil && strings.HasSuffix(block.Type, "PRIVATE KEY"):
			if held.key, err = s.parseKey(block); err != nil {
				return held, err
			}
		}
	}
}

func (s keyStore) parseKey(block *pem.Block) (crypto.PrivateKey, error) {
	switch block.Type {
	case "RSA PRIVATE KEY":
		return x509.ParsePKCS1PrivateKey(block.Bytes)
	case "EC PRIVATE KEY":
		return x509.ParseECPrivateKey(block.Bytes)
	case "ENCRYPTED PRIVATE KEY":
		return decryptKey(block.Bytes, cmp.Or(s.keyPassword, s.password))
	}
	return x509.ParsePKCS8PrivateKey(block.Bytes)
}

func decryptKey(encrypted []byte, password string) (key crypto.PrivateKey, err error) {
	if password == "" {
		return nil, errors.New("the key is encrypted; set ssl.key.password")
	}
	defer func() {
		if recover() != nil { // the library hands unchecked lengths to its cipher
			err = errors.New("the encrypted key is damaged")
		}
	}()
	if key, err = pkcs8.ParsePKCS8PrivateKey(encrypted, []byte(password)); err != nil {
		return nil, fmt.Errorf("check ssl.key.password, and that the key is encrypted with PBES2 (openssl pkcs8 -topk8 -v2 aes256): %w", err)
	}
	return key, nil
}
