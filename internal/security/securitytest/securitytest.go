// Package securitytest makes certificates, and the files that hold them, for tests.
package securitytest

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"
)

// Password opens every PKCS#12 and JKS store.
const Password = "store-secret"

// Format is a kind of store, named as in ssl.keystore.type.
type Format string

// The kinds of store.
const (
	PEM    Format = "PEM"
	PKCS12 Format = "PKCS12"
	JKS    Format = "JKS"
)

// Identity is a key with its certificate.
type Identity struct {
	Key         *ecdsa.PrivateKey
	Certificate *x509.Certificate

	tb testing.TB
}

// Authority signs certificates.
type Authority struct{ Identity }

// NewAuthority returns an authority that nobody trusts yet. All have the same name, so
// that a client offers its certificate to a server that is going to refuse it.
func NewAuthority(tb testing.TB) *Authority {
	tb.Helper()
	nobody := &Authority{Identity{tb: tb}}
	return &Authority{nobody.Sign(x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})}
}

// Sign issues a certificate for a new key. Unless the template says otherwise, it holds for a day.
func (a *Authority) Sign(template x509.Certificate) Identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	a.check(err)
	template.NotBefore = time.Now().Add(-24 * time.Hour)
	if template.NotAfter.IsZero() {
		template.NotAfter = time.Now().Add(24 * time.Hour)
	}
	issuer := a.Identity
	if issuer.Key == nil {
		issuer.Key, issuer.Certificate = key, &template
	}
	der, err := x509.CreateCertificate(rand.Reader, &template, issuer.Certificate, key.Public(), issuer.Key)
	a.check(err)
	certificate, err := x509.ParseCertificate(der)
	a.check(err)
	return Identity{key, certificate, a.tb}
}

// Issue returns a certificate for CN=name that holds for localhost and 127.0.0.1.
func (a *Authority) Issue(name string) Identity {
	return a.Sign(x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	})
}

// IssueWithoutHosts returns a certificate that has nothing but CN=name.
func (a *Authority) IssueWithoutHosts(name string) Identity {
	return a.Sign(x509.Certificate{Subject: pkix.Name{CommonName: name}})
}

// Client returns the configuration of a client that trusts a, and shows one of own if it is asked.
func (a *Authority) Client(own ...Identity) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost"}
	config.RootCAs.AddCert(a.Certificate)
	for _, identity := range own {
		config.Certificates = append(config.Certificates, tls.Certificate{
			Certificate: [][]byte{identity.Certificate.Raw}, PrivateKey: identity.Key,
		})
	}
	return config
}

// TrustStore writes a's certificate to a new file, and returns its path.
func (a *Authority) TrustStore(format Format) string {
	switch format {
	case PKCS12:
		return a.save(pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{a.Certificate}, Password))
	case JKS:
		store := keystore.New()
		a.check(store.SetTrustedCertificateEntry("authority", keystore.TrustedCertificateEntry{Certificate: a.forJKS()}))
		return a.saveJKS(store)
	}
	return a.save(a.certificatePEM(), nil)
}

// KeyStore writes the key and its certificate to a new file, and returns its path.
func (i Identity) KeyStore(format Format) string {
	key, err := x509.MarshalPKCS8PrivateKey(i.Key)
	i.check(err)
	switch format {
	case PKCS12:
		return i.save(pkcs12.Modern.Encode(i.Key, i.Certificate, nil, Password))
	case JKS:
		store := keystore.New()
		entry := keystore.PrivateKeyEntry{PrivateKey: key, CertificateChain: []keystore.Certificate{i.forJKS()}}
		i.check(store.SetPrivateKeyEntry("own", entry, []byte(Password)))
		return i.saveJKS(store)
	}
	return i.save(append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), i.certificatePEM()...), nil)
}

func (i Identity) certificatePEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: i.Certificate.Raw})
}

func (i Identity) forJKS() keystore.Certificate {
	return keystore.Certificate{Type: "X.509", Content: i.Certificate.Raw}
}

func (i Identity) saveJKS(store keystore.KeyStore) string {
	var file bytes.Buffer
	err := store.Store(&file, []byte(Password))
	return i.save(file.Bytes(), err)
}

func (i Identity) save(content []byte, err error) string {
	i.check(err)
	return WriteFile(i.tb, string(content))
}

func (i Identity) check(err error) {
	i.tb.Helper()
	if err != nil {
		i.tb.Fatal(err)
	}
}

// WriteFile puts content in a new file that lasts as long as the test, and returns its path.
func WriteFile(tb testing.TB, content string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		tb.Fatal(err)
	}
	return path
}
