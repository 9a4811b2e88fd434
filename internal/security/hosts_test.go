package security

import (
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security/securitytest"
)

// fakeDNS gives every address one name, and every name one address.
type fakeDNS struct{ name, address string }

func (d fakeDNS) LookupAddr(context.Context, string) ([]string, error) { return []string{d.name}, nil }

func (d fakeDNS) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return []netip.Addr{netip.MustParseAddr(d.address)}, nil
}

func TestZooKeepersCertificateMayHaveItsReverseName(t *testing.T) {
	authority := securitytest.NewAuthority(t)
	named := authority.Sign(x509.Certificate{DNSNames: []string{"zk1.test"}})
	honest := fakeDNS{"zk1.test.", "127.0.0.1"}
	for name, c := range map[string]struct {
		shown    securitytest.Identity
		host     string
		dns      fakeDNS
		accepted bool
	}{
		"the reverse name":            {named, "127.0.0.1", honest, true},
		"the reverse name as a CN":    {authority.IssueWithoutHosts("zk1.test"), "127.0.0.1", honest, true},
		"the address as a CN":         {authority.IssueWithoutHosts("127.0.0.1"), "127.0.0.1", honest, true},
		"the address behind a name":   {authority.Issue("any"), "zk1.test", honest, true},
		"another reverse name":        {named, "127.0.0.1", fakeDNS{"zk2.test.", "127.0.0.1"}, false},
		"a name that leads elsewhere": {named, "127.0.0.1", fakeDNS{"zk1.test.", "127.0.0.2"}, false},
		"the reverse name of a name":  {named, "zk2.test", honest, false},
		"another authority":           {securitytest.NewAuthority(t).IssueWithoutHosts("zk1.test"), "127.0.0.1", honest, false},
	} {
		trust := config.KeyStore{Location: authority.TrustStore(securitytest.PEM)}
		client, err := NewZooKeeperTLS(&config.TLS{Trust: trust, Protocols: []string{"TLSv1.3"}, CheckHost: true}, c.dns)
		must(t, err)
		if err, _ := handshakeWith(t, client, authority.Client(c.shown), c.host); (err == nil) != c.accepted {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestNoReverseNameCountsWithTheMachinesAuthorities(t *testing.T) {
	client, err := NewZooKeeperTLS(&config.TLS{Protocols: []string{"TLSv1.3"}}, fakeDNS{"zk1.test.", "127.0.0.1"})
	must(t, err)
	leaf := &x509.Certificate{Subject: pkix.Name{CommonName: "zk1.test"}}
	wantError(t, client.verifyHost(t.Context(), leaf, "127.0.0.1", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}), "not for 127.0.0.1")
}

func TestWildcards(t *testing.T) {
	for pair, want := range map[string]bool{
		"*.a.test x.a.test": true, "k-*.a.test K-1.A.test.": true, "kafka kafka": true,
		"*.a.test a.test": false, "*.a.test x.y.a.test": false, "*.a.test .a.test": false, "x.*.test x.a.test": false,
		"* kafka": false, "k* kafka": false, "?.a.test x.a.test": false, "k-*.a.test z-1.a.test": false,
		"\u212aafka.a.test kafka.a.test": false, "x.\u0130o x.io": false, // Unicode folds these to k and i
	} {
		if pattern, host, _ := strings.Cut(pair, " "); matchesHost(pattern, host) != want {
			t.Errorf("%s: want %v", pair, want)
		}
	}
}
