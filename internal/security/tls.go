package security

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/millrace-broker/millrace/internal/config"
)

// loadTLS returns what the client's and the server's configuration have in common.
func loadTLS(s *config.TLS) (*tls.Config, error) {
	identity, err := keyStore(s.Keys).identity()
	if err != nil {
		return nil, err
	}
	authorities, err := keyStore(s.Trust).authorities()
	if err != nil {
		return nil, err
	}
	c := &tls.Config{Certificates: identity, RootCAs: authorities, ClientCAs: authorities, DynamicRecordSizingDisabled: true}
	with12, with13 := slices.Contains(s.Protocols, "TLSv1.2"), slices.Contains(s.Protocols, "TLSv1.3")
	if !with12 && !with13 {
		return nil, fmt.Errorf("%s.enabled.protocols must include TLSv1.2 or TLSv1.3", s.Prefix)
	}
	if len(s.Suites) > 0 {
		var named13 bool
		c.CipherSuites, named13 = cipherSuites(s.Suites)
		with12, with13 = with12 && len(c.CipherSuites) > 0, with13 && named13
	}
	c.MinVersion, c.MaxVersion = tls.VersionTLS12, tls.VersionTLS13
	switch {
	case !with12 && !with13:
		return nil, fmt.Errorf("%s.cipher.suites names no suite that Millrace has for the enabled protocols", s.Prefix)
	case !with12:
		c.MinVersion = tls.VersionTLS13
	case !with13:
		c.MaxVersion = tls.VersionTLS12
	}
	return c, nil
}

// cipherSuites picks the named suites of TLS 1.2. Those of TLS 1.3 come all together or not at all.
func cipherSuites(names []string) (ids []uint16, named13 bool) {
	for _, suite := range tls.CipherSuites() {
		switch {
		case !slices.Contains(names, suite.Name):
		case slices.Contains(suite.SupportedVersions, tls.VersionTLS13):
			named13 = true
		default:
			ids = append(ids, suite.ID)
		}
	}
	return ids, named13
}

// ClientTLS is the dialling end of TLS connections.
type ClientTLS struct {
	config    *tls.Config
	checkHost bool
}

// NewClientTLS reads the stores that settings name. Without settings it returns nil.
func NewClientTLS(settings *config.TLS) (*ClientTLS, error) {
	if settings == nil {
		return nil, nil
	}
	loaded, err := loadTLS(settings)
	if err != nil {
		return nil, err
	}
	return &ClientTLS{loaded, settings.CheckHost}, nil
}

// HasCertificate reports whether c can prove who it is.
func (c *ClientTLS) HasCertificate() bool { return c != nil && len(c.config.Certificates) > 0 }

// Handshake secures a connection that was dialled to host. If it fails, conn is closed.
func (c *ClientTLS) Handshake(ctx context.Context, conn net.Conn, host string) (net.Conn, error) {
	settings := c.config.Clone()
	settings.ServerName = host
	// Go's own check refuses a certificate that has only a CN, so VerifyConnection stands in for it.
	settings.InsecureSkipVerify = true
	settings.VerifyConnection = func(state tls.ConnectionState) error {
		if err := verifyChain(state.PeerCertificates, settings.RootCAs, x509.ExtKeyUsageServerAuth); err != nil || !c.checkHost {
			return err
		}
		return verifyHost(state.PeerCertificates[0], host)
	}
	settings.GetClientCertificate = c.chooseCertificate
	secured := tls.Client(conn, settings)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close() // a cancelled handshake has closed it already
		return nil, fmt.Errorf("TLS handshake with %s: %w", host, err)
	}
	return abruptConn{secured}, nil
}

// chooseCertificate is Go's choice, which goes by the issuers, but also serves a peer that trusts the certificate itself.
func (c *ClientTLS) chooseCertificate(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
	for _, own := range c.config.Certificates {
		isOwn := func(subject []byte) bool { return own.Leaf != nil && bytes.Equal(subject, own.Leaf.RawSubject) }
		if request.SupportsCertificate(&own) == nil || slices.ContainsFunc(request.AcceptableCAs, isOwn) {
			return &own, nil
		}
	}
	return &tls.Certificate{}, nil
}

// abruptConn closes without sending close_notify, for which a peer that has hung could keep us waiting.
type abruptConn struct{ *tls.Conn }

func (c abruptConn) Close() error { return c.NetConn().Close() }

func verifyChain(chain []*x509.Certificate, roots *x509.CertPool, usage x509.ExtKeyUsage) error {
	if len(chain) == 0 {
		return errors.New("the peer has no certificate")
	}
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{usage}}
	for _, c := range chain[1:] {
		options.Intermediates.AddCert(c)
	}
	_, err := chain[0].Verify(options)
	return err
}

// verifyHost follows Java: the CN counts for a host name, but only in a certificate without DNS names.
func verifyHost(leaf *x509.Certificate, host string) error {
	named := *leaf
	if len(named.DNSNames) == 0 && named.Subject.CommonName != "" {
		named.DNSNames = []string{named.Subject.CommonName}
	}
	if named.VerifyHostname(host) != nil {
		return fmt.Errorf("the peer's certificate is for the names %q and the addresses %v, not for %s",
			named.DNSNames, named.IPAddresses, host)
	}
	return nil
}
