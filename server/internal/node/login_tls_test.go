package node

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/security/securitytest"
)

func tlsSettings(authority *securitytest.Authority, format securitytest.Format, further ...string) []string {
	return append(storeSettings(authority, format, "listeners=SSL://127.0.0.1:0", "security.inter.broker.protocol=SSL", "ssl.client.auth=required", tokensOn), further...)
}

// wantUnanswered allows for a refusal during the handshake or, in TLS 1.3, after the client's part of it.
func (c rawConn) wantUnanswered() {
	c.t.Helper()
	if _, err := c.Write(framed(kmsg.NewPtrApiVersionsRequest())); err == nil {
		c.wantClosed()
	}
}

func TestACertificateNamesItsUser(t *testing.T) {
	for _, format := range []securitytest.Format{securitytest.PEM, securitytest.PKCS12, securitytest.JKS} {
		authority := securitytest.NewAuthority(t)
		b := startBroker(t, tlsSettings(authority, format, "ssl.principal.mapping.rules=RULE:^CN=(.*)-app$/$1/L,RULE:^(CN=a.*)$/$1/")...)
		for name, want := range map[string]string{"Billing-app": "billing", "ann": "CN=ann"} {
			conn := b.dial(t).overTLS(authority.Client(authority.IssueWithoutHosts(name)))
			wantEqual(t, "the user", createToken(t, conn, -1).PrincipalName, want)
		}
		b.dial(t).overTLS(authority.Client(authority.Issue("unmapped"))).wantUnanswered()
		b.awaitLog("certificate without a user name")
	}
}

func TestUntrustedCertificatesAreRefused(t *testing.T) {
	authority := securitytest.NewAuthority(t)
	untrusted := authority.Client(securitytest.NewAuthority(t).Issue("ann"))
	expired := authority.Client(authority.Sign(x509.Certificate{Subject: pkix.Name{CommonName: "ann"}, NotAfter: time.Now().Add(-time.Hour)}))
	b := startBroker(t, tlsSettings(authority, securitytest.PEM)...)
	for _, config := range []*tls.Config{untrusted, expired, authority.Client()} {
		b.dial(t).overTLS(config).wantUnanswered()
	}
	b.awaitLog("TLS handshake failed")
	plaintext := b.dial(t)
	plaintext.send(framed(kmsg.NewPtrApiVersionsRequest()))
	if answer, _ := io.ReadAll(plaintext); len(answer) > len("an alert") {
		t.Errorf("a plaintext request is answered with %q", answer)
	}
	b.awaitLog("plaintext on a TLS listener")

	b = startBroker(t, tlsSettings(authority, securitytest.PEM, "listener.name.ssl.ssl.client.auth=requested")...)
	b.dial(t).overTLS(untrusted).wantUnanswered()
	wantCode(t, createToken(t, b.dial(t).overTLS(authority.Client()), -1).ErrorCode, kerr.DelegationTokenRequestNotAllowed)
}

func TestCertificatesChangeWhileTheBrokerRuns(t *testing.T) {
	authority := securitytest.NewAuthority(t)
	b := startBroker(t, tlsSettings(authority, securitytest.PEM)...)
	client := authority.Client(authority.Issue("ann"))
	admin := b.dial(t).overTLS(client)
	wantShown := func(want securitytest.Identity) {
		t.Helper()
		conn := tls.Client(b.dial(t).Conn, client)
		must(t, conn.Handshake())
		wantEqual(t, "the serial number", conn.ConnectionState().PeerCertificates[0].SerialNumber.String(), want.Certificate.SerialNumber.String())
	}
	const keyStore = "listener.name.ssl.ssl.keystore.location="
	second, third := authority.Issue("broker"), authority.Issue("broker")
	path := second.KeyStore(securitytest.JKS)
	mustEdit(t, admin, b.itself(), keyStore+path)
	wantShown(second)

	must(t, os.Rename(third.KeyStore(securitytest.PKCS12), path))
	mustEdit(t, admin, b.itself(), keyStore+path) // the same value, as one does with Kafka
	wantShown(third)

	for want, bad := range map[string]string{
		"ssl.allow.dn.changes":  authority.Issue("other").KeyStore(securitytest.PEM),
		"ssl.allow.san.changes": authority.IssueWithoutHosts("broker").KeyStore(securitytest.PEM),
		"no such file":          path + ".missing",
	} {
		if result := sendEdits(t, admin, editRequest(b.itself(), keyStore+bad)); result.ErrorCode == 0 || !strings.Contains(deref(result.ErrorMessage), want) {
			t.Errorf("error %d, %s; want %q", result.ErrorCode, deref(result.ErrorMessage), want)
		}
	}
	wantShown(third)

	other := securitytest.NewAuthority(t)
	mustEdit(t, admin, b.itself(), "listener.name.ssl.ssl.truststore.location="+other.TrustStore(securitytest.PEM))
	b.dial(t).overTLS(authority.Client(other.Issue("bob"))).wantServed()
	b.dial(t).overTLS(client).wantUnanswered()
	admin.wantServed()
}

func TestPLAINUsersChangeWhileTheBrokerRuns(t *testing.T) {
	b := startLoginBroker(t, "password.encoder.secret=encoder")
	mustEdit(t, b.dial(t).as(plainLogin("ann")), b.itself(),
		`listener.name.sasl_plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_zoe="zoe-secret";`)
	b.dial(t).as(plainLogin("zoe")).wantServed()
	b.dial(t).wantRefused(plainLogin("ann"), kerr.SaslAuthenticationFailed)
}
