package security

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"slices"
	"testing"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security/certpath"
	"github.com/millrace-broker/millrace/internal/security/securitytest"
)

// tlsListener loads a lone broker's only listener.
func tlsListener(t *testing.T, further ...string) (*Listener, error) {
	t.Helper()
	base := []string{"listeners=SSL://127.0.0.1:0", "security.inter.broker.protocol=SSL"}
	l, errs := LoadListener(settings(t, slices.Concat(base, further)...)[0])
	return l, errors.Join(errs...)
}

// clientOf returns a client that trusts authority, and shows own if that is given.
func clientOf(t *testing.T, authority *securitytest.Authority, checkHost bool, own ...securitytest.Identity) *ClientTLS {
	t.Helper()
	s := &config.TLS{Trust: config.KeyStore{Location: authority.TrustStore(securitytest.PEM)}, Protocols: []string{"TLSv1.2", "TLSv1.3"}, CheckHost: checkHost}
	for _, identity := range own {
		s.Keys.Location = identity.KeyStore(securitytest.PEM)
	}
	client, err := NewClientTLS(s)
	must(t, err)
	return client
}

// handshake returns what each end makes of the other.
func handshake(t *testing.T, client *ClientTLS, server *tls.Config) (clientErr, serverErr error) {
	t.Helper()
	return handshakeWith(t, client, server, "localhost")
}

// handshakeWith is handshake for a client that takes the server for host.
func handshakeWith(t *testing.T, client *ClientTLS, server *tls.Config, host string) (clientErr, serverErr error) {
	t.Helper()
	dialled, accepted := connectedPair(t)
	served := make(chan error)
	go func() { served <- tls.Server(accepted, server).Handshake() }()
	_, clientErr = client.Handshake(t.Context(), dialled, host)
	return clientErr, <-served
}

// connectedPair returns the ends of a connection on loopback.
func connectedPair(t *testing.T) (dialled, accepted net.Conn) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	dialled, err = net.Dial("tcp", listener.Addr().String())
	must(t, err)
	accepted, err = listener.Accept()
	must(t, err)
	t.Cleanup(func() { _, _, _ = listener.Close(), dialled.Close(), accepted.Close() })
	return dialled, accepted
}

func TestAKeyStoreAsTrustStoreVouchesOnlyForItsOwnCertificate(t *testing.T) {
	authority := securitytest.NewAuthority(t)
	own, sibling := authority.Issue("broker"), authority.Issue("sibling")
	for order, certificates := range map[string][]*x509.Certificate{
		"own first":       {own.Certificate, authority.Certificate},
		"authority first": {authority.Certificate, own.Certificate},
	} {
		data, err := pkcs12.Modern.Encode(own.Key, certificates[0], certificates[1:], securitytest.Password)
		must(t, err)
		path := securitytest.WriteFile(t, string(data))
		l, err := tlsListener(t, "ssl.client.auth=required",
			"ssl.keystore.location="+path, "ssl.keystore.password="+securitytest.Password,
			"ssl.truststore.location="+path, "ssl.truststore.password="+securitytest.Password)
		must(t, err)

		if _, err := handshake(t, clientOf(t, authority, false, sibling), l.TLS); err == nil {
			t.Errorf("%s: another client of the same authority is admitted", order)
		}
		if err, _ := handshake(t, l.client, authority.Client(sibling)); err == nil {
			t.Errorf("%s: another server of the same authority is trusted", order)
		}
		if clientErr, serverErr := handshake(t, l.client, l.TLS); clientErr != nil || serverErr != nil {
			t.Errorf("%s: brokers that share the store get %v and %v", order, clientErr, serverErr)
		}
	}
}

func TestTheTrustedEntriesOfAKeyStoreCount(t *testing.T) {
	// keytool made these. Each holds the key of CN=broker, which CN=issuer signed.
	for path, want := range map[string][]string{
		"testdata/chain.p12":              {"broker"},
		"testdata/chain-trusts-other.p12": {"broker", "other"},
		"testdata/chain-trusts-both.p12":  {"broker", "issuer", "other"},
		"testdata/leaf-trusts-issuer.p12": {"broker", "issuer"},
	} {
		held, err := keyStore{Location: path, Password: "hunter2"}.read(false)
		must(t, err)
		var got []string
		for _, c := range held.trusted {
			got = append(got, c.Subject.CommonName)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%s trusts %v, want %v", path, got, want)
		}
	}
}

// PEM cannot mark a certificate as trusted, so Kafka trusts them all.
func TestAPEMTrustStoreVouchesForAllItsCertificates(t *testing.T) {
	authority := securitytest.NewAuthority(t)
	own := authority.Issue("broker")
	text := contentOf(t, own.KeyStore(securitytest.PEM)) + contentOf(t, authority.TrustStore(securitytest.PEM))
	held, err := keyStore{Text: text}.asTrustStore()
	must(t, err)
	must(t, certpath.NewAnchors(held.trusted...).Verify([]*x509.Certificate{authority.Issue("sibling").Certificate}, x509.ExtKeyUsageClientAuth))
}

func TestClientAuthenticationNeedsATrustStore(t *testing.T) {
	keys := "ssl.keystore.location=" + securitytest.NewAuthority(t).Issue("broker").KeyStore(securitytest.PEM)
	_, err := tlsListener(t, keys)
	must(t, err)
	for _, setting := range []string{
		"ssl.client.auth=required", "ssl.client.auth=requested", "listener.name.ssl.ssl.client.auth=required",
	} {
		_, err := tlsListener(t, keys, setting)
		wantError(t, err, "set ssl.truststore.location")
	}
}

func TestTheHTTPListenerIgnoresTheBrokersClientAuthentication(t *testing.T) {
	authority := securitytest.NewAuthority(t)
	_, err := NewListeners(settings(t,
		"listeners=SSL://127.0.0.1:0", "security.inter.broker.protocol=SSL", "millrace.http.ssl.enable=true",
		"ssl.keystore.location="+authority.Issue("broker").KeyStore(securitytest.PEM), "ssl.client.auth=required",
		"listener.name.ssl.ssl.truststore.location="+authority.TrustStore(securitytest.PEM),
	))
	must(t, err)
}

func TestAnUntrustedClientIsRefusedEvenIfCertificatesAreOptional(t *testing.T) {
	authority := securitytest.NewAuthority(t)
	stranger := securitytest.NewAuthority(t).Issue("admin")
	for _, protocol := range []string{"TLSv1.2", "TLSv1.3"} {
		for _, clientAuth := range []string{"required", "requested"} {
			l, err := tlsListener(t, "ssl.client.auth="+clientAuth, "ssl.enabled.protocols="+protocol,
				"ssl.keystore.location="+authority.Issue("broker").KeyStore(securitytest.PEM),
				"ssl.truststore.location="+authority.TrustStore(securitytest.PEM))
			must(t, err)
			_, err = handshake(t, clientOf(t, authority, true, stranger), l.TLS)
			wantError(t, err, "unknown authority")
			if _, err = handshake(t, clientOf(t, authority, true), l.TLS); (err == nil) != (clientAuth == "requested") {
				t.Errorf("%s, %s: a client without a certificate gets %v", protocol, clientAuth, err)
			}
		}
	}
}

func TestAResumedSessionIsCheckedAgain(t *testing.T) {
	authority := securitytest.NewAuthority(t)
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		client := authority.Client(authority.Issue("ann"))
		client.MaxVersion, client.ClientSessionCache = version, tls.NewLRUClientSessionCache(1)
		connect := func(trusted *securitytest.Authority) (resumed bool, err error) {
			server := clientOf(t, trusted, false, authority.Issue("broker")).serverConfig("requested")
			server.SetSessionTicketKeys([][32]byte{{1}})
			verify := server.VerifyConnection
			server.VerifyConnection = func(state tls.ConnectionState) error {
				resumed = state.DidResume
				return verify(state)
			}
			dialled, accepted := connectedPair(t)
			served := make(chan error)
			go func() {
				_, err := tls.Server(accepted, server).Write([]byte{1})
				served <- err
			}()
			_, _ = tls.Client(dialled, client).Read(make([]byte, 1)) // it brings the ticket, and the server has the verdict
			err = <-served
			return resumed, err
		}
		_, err := connect(authority)
		must(t, err)
		if resumed, err := connect(authority); !resumed || err != nil {
			t.Fatalf("%s: resumed is %v, with %v", tls.VersionName(version), resumed, err)
		}
		_, err = connect(securitytest.NewAuthority(t))
		wantError(t, err, "unknown authority")
	}
}
