package security

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"slices"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security/certpath"
)

// protocolConfig returns the versions and ciphers that settings allow.
func protocolConfig(s *config.TLS) (*tls.Config, error) {
	c := &tls.Config{DynamicRecordSizingDisabled: true}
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
	config      *tls.Config // what it has in common with a server's
	keys, trust contents
	anchors     *certpath.Anchors // nil for the machine's
	checkHost   bool
	resolver    Resolver // nil unless the peer is ZooKeeper
}

// NewClientTLS reads the stores that settings name. Without settings it returns nil.
func NewClientTLS(settings *config.TLS) (_ *ClientTLS, err error) {
	if settings == nil {
		return nil, nil
	}
	c := &ClientTLS{checkHost: settings.CheckHost}
	if c.keys, err = keyStore(settings.Keys).asKeyStore(); err != nil {
		return nil, err
	}
	if c.trust, err = keyStore(settings.Trust).asTrustStore(); err != nil {
		return nil, err
	}
	if len(c.trust.trusted) > 0 {
		c.anchors = certpath.NewAnchors(c.trust.trusted...)
	}
	if c.config, err = protocolConfig(settings); err != nil {
		return nil, err
	}
	for _, entry := range c.keys.keys {
		c.config.Certificates = append(c.config.Certificates, entry.forTLS())
	}
	return c, nil
}

// serverConfig returns the accepting end that has the same stores, for a value of ssl.client.auth.
func (c *ClientTLS) serverConfig(clientAuth string) *tls.Config {
	server := c.config.Clone()
	// Go only asks for the certificate, since its own check is not Java's.
	switch clientAuth {
	case "required":
		server.ClientAuth = tls.RequireAnyClientCert
	case "requested":
		server.ClientAuth = tls.RequestClientCert
	}
	server.ClientCAs = c.anchors.Pool()
	server.VerifyConnection = func(state tls.ConnectionState) error { // also when a session is resumed
		if len(state.PeerCertificates) == 0 {
			return nil
		}
		return c.anchors.Verify(state.PeerCertificates, x509.ExtKeyUsageClientAuth)
	}
	return server
}

// checkTrustsItself returns why a peer with the same stores would refuse c's certificate.
func (c *ClientTLS) checkTrustsItself(asClientToo bool) error {
	err := c.anchors.Verify(c.keys.keys[0].chain, x509.ExtKeyUsageServerAuth)
	if err != nil || !asClientToo {
		return err
	}
	for _, entry := range c.keys.keys {
		if err = c.anchors.Verify(entry.chain, x509.ExtKeyUsageClientAuth); err == nil {
			break
		}
	}
	return err
}

// HasCertificate reports whether c can prove who it is.
func (c *ClientTLS) HasCertificate() bool { return c != nil && len(c.keys.keys) > 0 }

// Handshake secures a connection that was dialled to host. If it fails, conn is closed.
func (c *ClientTLS) Handshake(ctx context.Context, conn net.Conn, host string) (net.Conn, error) {
	settings := c.config.Clone()
	settings.ServerName = host
	// Go's own check is not Java's, so VerifyConnection stands in for it.
	settings.InsecureSkipVerify = true
	settings.VerifyConnection = func(state tls.ConnectionState) error {
		if err := c.anchors.Verify(state.PeerCertificates, x509.ExtKeyUsageServerAuth); err != nil || !c.checkHost {
			return err
		}
		return c.verifyHost(ctx, state.PeerCertificates[0], host, conn.RemoteAddr())
	}
	settings.GetClientCertificate = c.chooseCertificate
	secured := tls.Client(conn, settings)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close() // a cancelled handshake has closed it already
		return nil, fmt.Errorf("TLS handshake with %s: %w", host, err)
	}
	return abruptConn{secured}, nil
}

// chooseCertificate goes by the issuers, but also serves a peer that trusts the certificate itself.
func (c *ClientTLS) chooseCertificate(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
	algorithms := *request
	algorithms.AcceptableCAs = nil
	for _, entry := range c.keys.keys {
		own := entry.forTLS()
		wanted := len(request.AcceptableCAs) == 0 || certpath.Mentions(entry.chain, request.AcceptableCAs)
		if wanted && algorithms.SupportsCertificate(&own) == nil {
			return &own, nil
		}
	}
	return &tls.Certificate{}, nil
}

// abruptConn closes without sending close_notify, for which a peer that has hung could keep us waiting.
type abruptConn struct{ *tls.Conn }

func (c abruptConn) Close() error { return c.NetConn().Close() }
