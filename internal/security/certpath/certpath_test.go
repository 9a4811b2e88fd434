package certpath

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/security/securitytest"
)

type chain = []*x509.Certificate

func below(issuer *securitytest.Authority, name string, template x509.Certificate) *securitytest.Authority {
	template.Subject.CommonName = name
	template.BasicConstraintsValid, template.IsCA = true, true
	return &securitytest.Authority{Identity: issuer.Sign(template)}
}

func wantVerdict(t *testing.T, name string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %q", name, err, want)
	}
}

func TestAuthorities(t *testing.T) {
	root := securitytest.NewAuthority(t)
	for name, c := range map[string]struct {
		authority                x509.Certificate
		asAnchor, asIntermediate string // the error
	}{
		"expired":             {x509.Certificate{NotAfter: time.Now().Add(-time.Hour)}, "", "it expired"},
		"for servers only":    {x509.Certificate{ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}, "", ""},
		"without keyCertSign": {x509.Certificate{KeyUsage: x509.KeyUsageCRLSign}, "not marked", "not marked"},
		"for our names":       {x509.Certificate{PermittedDNSDomains: []string{"localhost"}}, "", ""},
		"for other names":     {x509.Certificate{PermittedDNSDomains: []string{"other.test"}}, "not permitted", "not permitted"},
	} {
		authority := below(root, name, c.authority)
		shown := chain{authority.Issue("client").Certificate, authority.Certificate}
		wantVerdict(t, "an anchor "+name, NewAnchors(authority.Certificate).Verify(shown, x509.ExtKeyUsageClientAuth), c.asAnchor)
		wantVerdict(t, "an intermediate "+name, NewAnchors(root.Certificate).Verify(shown, x509.ExtKeyUsageClientAuth), c.asIntermediate)
	}
}

func TestAPeerCannotSignForOthers(t *testing.T) {
	root := securitytest.NewAuthority(t)
	peer := &securitytest.Authority{Identity: root.Issue("ann")}
	forged := chain{peer.Issue("admin").Certificate, peer.Certificate}
	for _, trusted := range (chain{root.Certificate, peer.Certificate}) {
		wantVerdict(t, trusted.Subject.String(), NewAnchors(trusted).Verify(forged, x509.ExtKeyUsageClientAuth), "not marked as an authority")
	}
}

func TestLeaves(t *testing.T) {
	root := securitytest.NewAuthority(t)
	for want, template := range map[string]x509.Certificate{
		"it expired":             {NotAfter: time.Now().Add(-time.Hour)},
		"lacks digitalSignature": {KeyUsage: x509.KeyUsageKeyEncipherment},
		"lacks clientAuth":       {ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}},
		"critical extension":     {ExtraExtensions: []pkix.Extension{{Id: []int{1, 2, 3}, Critical: true}}},
	} {
		leaf := root.Sign(template).Certificate
		wantVerdict(t, "signed", NewAnchors(root.Certificate).Verify(chain{leaf}, x509.ExtKeyUsageClientAuth), want)
		wantVerdict(t, "trusted itself", NewAnchors(leaf).Verify(chain{leaf}, x509.ExtKeyUsageClientAuth), "")
	}
}

// signedByOpenSSL returns a root with an RSA-PSS key and one with a plain key, and then a leaf for each kind of
// signature. They hold for a hundred years.
func signedByOpenSSL(tb testing.TB) (roots, leaves chain) {
	tb.Helper()
	text, err := os.ReadFile("testdata/signatures.pem")
	var all chain
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		c, parseErr := Parse(block.Bytes)
		all, err = append(all, c), errors.Join(err, parseErr)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return all[:2], all[2:]
}

func TestSignatures(t *testing.T) {
	roots, leaves := signedByOpenSSL(t)
	anchors := NewAnchors(roots...)
	for _, leaf := range leaves {
		name, err := leaf.Subject.CommonName, anchors.Verify(chain{leaf}, x509.ExtKeyUsageServerAuth)
		if cause, weak := map[string]string{"md5": "insecure algorithm", "sha1": "SHA-1"}[name]; weak {
			wantVerdict(t, name, err, cause)
			continue
		}
		wantVerdict(t, name, err, "")
		leaf.Signature[9] ^= 1
		wantVerdict(t, name+", forged", anchors.Verify(chain{leaf}, x509.ExtKeyUsageServerAuth), "unknown authority")
	}
}

func TestTheSearchIsBounded(t *testing.T) {
	// Each of these has signed all the others, so they form 9! paths.
	loop := securitytest.NewAuthority(t)
	shown := chain{loop.Issue("client").Certificate}
	for len(shown) < maxCertificates {
		twin := *loop.Certificate
		twin.Raw = append(slices.Clip(twin.Raw), byte(len(shown)))
		shown = append(shown, &twin)
	}
	s := search{anchors: NewAnchors(), offered: shown[1:], names: nameCache{}}
	if s.complete(shown[:1]) || s.signatures != maxSignatures {
		t.Errorf("a path is found, or %d signatures are checked", s.signatures)
	}
	wantVerdict(t, "a long chain", s.anchors.Verify(append(shown, loop.Certificate), x509.ExtKeyUsageClientAuth), "more than 10")
}

func FuzzCertificates(f *testing.F) {
	roots, leaves := signedByOpenSSL(f)
	limited := below(securitytest.NewAuthority(f), "limited", x509.Certificate{PermittedDNSDomains: []string{"ours.test"}})
	known := slices.Concat(roots, leaves, chain{limited.Certificate})
	for _, c := range known {
		f.Add(c.Raw)
	}
	anchors := NewAnchors(roots...)
	f.Fuzz(func(t *testing.T, der []byte) {
		c, err := Parse(der)
		if err != nil {
			return
		}
		// What a certificate can reach as an issuer, where only a panic would be wrong.
		_, _ = checkSignature(leaves[0], c), checkConstraints(chain{leaves[0], c}, roots[0], asClient)
		_, _ = checkAnchor(roots[0], chain{c}), checkConstraints(chain{c}, limited.Certificate, asServer)
		signed := func(k *x509.Certificate) bool { return slices.Equal(k.RawTBSCertificate, c.RawTBSCertificate) }
		if anchors.Verify(chain{c}, x509.ExtKeyUsageClientAuth) == nil && !slices.ContainsFunc(known, signed) {
			t.Error("a certificate that nobody has signed is trusted")
		}
	})
}
