package security

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security/securitytest"
)

func TestSettingsThatCannotWorkStopTheStart(t *testing.T) {
	authority := securitytest.NewAuthority(t)
	base := []string{
		"zookeeper.connect=unused", "listeners=SASL_SSL://127.0.0.1:0", "security.inter.broker.protocol=SASL_SSL",
		"sasl.enabled.mechanisms=PLAIN", "sasl.mechanism.inter.broker.protocol=PLAIN", "millrace.jaas.file=" + securitytest.WriteFile(t, sampleJAAS),
		"ssl.keystore.location=" + authority.Issue("broker").KeyStore(securitytest.PEM), "ssl.truststore.location=" + authority.TrustStore(securitytest.PEM),
	}
	_, err := NewListeners(settings(t, base...))
	must(t, err)
	for setting, want := range map[string]string{
		"sasl.enabled.mechanisms=PLAIN,GSSAPI":               "GSSAPI",
		"sasl.mechanism.inter.broker.protocol=SCRAM-SHA-256": "set it to one of PLAIN",
		"millrace.jaas.file=":                                "PLAIN has no users",
		"ssl.keystore.location=":                             "TLS needs a certificate",
		"ssl.enabled.protocols=TLSv1.1":                      "must include TLSv1.2",
		"ssl.cipher.suites=TLS_RSA_WITH_RC4_128_SHA":         "names no suite",
		"ssl.principal.mapping.rules=RULE:^(?!x)/y/":         "look-around",

		"ssl.truststore.location=" + securitytest.NewAuthority(t).TrustStore(securitytest.PEM):             "the broker's own certificate",
		"listener.name.sasl_ssl.plain.sasl.jaas.config=" + plainModule + ` required user_admin="hunter2";`: "needs a username and a password",
	} {
		cfg, _, err := config.Load(config.Sources{Overrides: append(slices.Clone(base), setting)})
		if err == nil {
			_, err = NewListeners(cfg.Security())
		}
		wantError(t, err, want)
	}
}

func TestABrokerChecksWhomItHasDialled(t *testing.T) {
	authority := securitytest.NewAuthority(t)
	withOtherHost := authority.Sign(x509.Certificate{Subject: pkix.Name{CommonName: "one.test"}, DNSNames: []string{"two.test"}})
	for _, c := range []struct {
		shown     securitytest.Identity
		host      string
		checkHost bool
		accepted  bool
	}{
		{authority.Issue("any"), "127.0.0.1", true, true},
		{authority.IssueWithoutHosts("one.test"), "ONE.test", true, true},
		{authority.IssueWithoutHosts("one.test"), "two.test", true, false},
		{authority.IssueWithoutHosts("127.0.0.1"), "127.0.0.1", true, false},
		{withOtherHost, "one.test", true, false},
		{withOtherHost, "one.test", false, true},
		{securitytest.NewAuthority(t).Issue("any"), "localhost", false, false},
	} {
		listener, err := tls.Listen("tcp", "127.0.0.1:0", authority.Client(c.shown))
		must(t, err)
		dialled, err := net.Dial("tcp", listener.Addr().String())
		must(t, err)
		accepted, err := listener.Accept()
		must(t, errors.Join(err, listener.Close()))
		var server sync.WaitGroup
		server.Go(func() { _, _ = io.Copy(io.Discard, accepted); _ = accepted.Close() })
		if _, err = clientOf(t, authority, c.checkHost).Handshake(t.Context(), dialled, c.host); (err == nil) != c.accepted {
			t.Errorf("%s for %s: %v", c.shown.Certificate.Subject, c.host, err)
		}
		_ = dialled.Close() // a refusal has closed it already
		server.Wait()
	}
}

func TestMappingRules(t *testing.T) {
	const name = "CN=Duke,OU=JavaSoft,O=Sun/Oracle,C=US"
	for text, want := range map[string]string{
		"DEFAULT": name,
		"RULE:^CN=(.*?),OU=Other.*$/$1/ ,\n DEFAULT":    name,
		"RULE:CN=Duke/part/,DEFAULT":                    name,
		"RULE:^CN=(.*?),OU=(.*?),.*$/$1@$2/L":           "duke@javasoft",
		`RULE:^.*O=(\w+)\/(\w+),.*$/$2\/$1_x/U,DEFAULT`: "ORACLE/SUN_X",
		"RULE:^CN=(?<who>[^,]{1,9}),.*$/${who}$12/":     "DukeDuke2",
		`RULE:^CN=([^,]*).*$/\$1$1$7/`:                  "$1Duke$7",
	} {
		rules, err := parseMappingRules(text)
		must(t, err)
		if got, err := rules.apply(name); got != want {
			t.Errorf("%s: got %q, %v; want %q", text, got, err, want)
		}
	}
	for _, text := range []string{"default", "RULE:a/b", "RULE:a/b/X", "RULE:(/b/", "DEFAULT DEFAULT"} {
		_, err := parseMappingRules(text)
		wantError(t, err, "rule 1")
	}
}

func FuzzMappingRules(f *testing.F) {
	f.Add(`RULE:^CN=(.*?),\/.*$/$1${a}\$/L,DEFAULT`, "CN=a,/b")
	f.Fuzz(func(t *testing.T, text, name string) {
		rules, err := parseMappingRules(text)
		if err != nil {
			return
		}
		if _, err := append(rules, mappingRule{}).apply(name); err != nil {
			t.Errorf("with DEFAULT last: %v", err)
		}
	})
}

func FuzzDistinguishedName(f *testing.F) {
	f.Add(securitytest.NewAuthority(f).Issue(" a,b\x00 ").Certificate.RawSubject)
	f.Fuzz(func(t *testing.T, subject []byte) {
		if name, _ := distinguishedName(subject); !utf8.ValidString(name) || strings.Contains(name, "\x00") {
			t.Errorf("%q is not text", name)
		}
	})
}
