package certpath

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/security/securitytest"
)

const asClient, asServer = x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth

func encode[T any](t *testing.T, value T) []byte {
	t.Helper()
	der, err := asn1.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return der
}

// wantVerdictBelow checks a leaf's chain twice: with its issuer as the anchor, and with it as an intermediate.
func wantVerdictBelow(t *testing.T, name string, issuer, leaf x509.Certificate, usage x509.ExtKeyUsage, want string) {
	t.Helper()
	root := securitytest.NewAuthority(t)
	authority := below(root, "issuer", issuer)
	shown := chain{authority.Sign(leaf).Certificate, authority.Certificate}
	wantVerdict(t, name+", below an anchor", NewAnchors(authority.Certificate).Verify(shown, usage), want)
	wantVerdict(t, name+", below an intermediate", NewAnchors(root.Certificate).Verify(shown, usage), want)
}

func TestSHA1CountsOnlyOnATrustedCertificate(t *testing.T) {
	weak := x509.Certificate{SignatureAlgorithm: x509.ECDSAWithSHA1}
	wantVerdictBelow(t, "a leaf", x509.Certificate{}, weak, asClient, "SHA-1")

	root := securitytest.NewAuthority(t)
	authority := below(root, "weak", weak)
	shown := chain{authority.Issue("client").Certificate, authority.Certificate}
	wantVerdict(t, "an intermediate", NewAnchors(root.Certificate).Verify(shown, asClient), "SHA-1")
	wantVerdict(t, "an anchor", NewAnchors(root.Certificate, authority.Certificate).Verify(shown, asClient), "")
}

func TestPathLengthsHold(t *testing.T) {
	root := securitytest.NewAuthority(t)
	last := below(root, "last", x509.Certificate{MaxPathLenZero: true})
	beyond := below(last, "beyond", x509.Certificate{})
	for _, trusted := range (chain{root.Certificate, last.Certificate}) {
		anchors, name := NewAnchors(trusted), trusted.Subject.CommonName
		wantVerdict(t, name, anchors.Verify(chain{last.Issue("ann").Certificate, last.Certificate}, asClient), "")
		shown := chain{beyond.Issue("admin").Certificate, beyond.Certificate, last.Certificate}
		wantVerdict(t, name, anchors.Verify(shown, asClient), "allows only 0")
	}
}

// Without extensions, openssl x509 -req issues version 1.
func TestOnlyARootOfVersion1SignsOthers(t *testing.T) {
	root := securitytest.NewAuthority(t)
	peer := &securitytest.Authority{Identity: root.Issue("ann")}
	for signer, want := range map[*securitytest.Authority]string{root: "", peer: "not marked"} {
		old := *signer.Certificate
		old.Version, old.Extensions, old.BasicConstraintsValid, old.IsCA, old.MaxPathLen = 1, nil, false, false, 0
		lower := below(signer, "lower", x509.Certificate{})
		shown := chain{lower.Issue("admin").Certificate, lower.Certificate}
		wantVerdict(t, old.Subject.CommonName, NewAnchors(&old).Verify(shown, asClient), want)
	}
}

func TestCertificatesThatAreNotValidYet(t *testing.T) {
	root := securitytest.NewAuthority(t)
	for early := range 2 {
		authority := below(root, "issuer", x509.Certificate{})
		shown := chain{authority.Issue("client").Certificate, authority.Certificate}
		shown[early].NotBefore = time.Now().Add(time.Hour)
		wantVerdict(t, shown[early].Subject.CommonName, NewAnchors(root.Certificate).Verify(shown, asClient), "not valid before")
	}
}

func TestATrustedNameOrKeyIsNotEnough(t *testing.T) {
	root, namesake := securitytest.NewAuthority(t), securitytest.NewAuthority(t)
	namesake.Certificate.SubjectKeyId = root.Certificate.SubjectKeyId
	shown := chain{namesake.Issue("admin").Certificate, namesake.Certificate, root.Certificate}
	wantVerdict(t, "a root's name", NewAnchors(root.Certificate).Verify(shown, asClient), "unknown authority")

	pinned, twin := root.Issue("ann").Certificate, namesake.Issue("ann").Certificate
	twin.PublicKey, twin.RawSubjectPublicKeyInfo = pinned.PublicKey, pinned.RawSubjectPublicKeyInfo
	wantVerdict(t, "a leaf's name and key", NewAnchors(pinned).Verify(chain{twin, pinned}, asClient), "unknown authority")
}

func TestTheSerialThatNamesAnAnchorMustBeItsOwn(t *testing.T) {
	root := below(securitytest.NewAuthority(t), "root", x509.Certificate{SerialNumber: big.NewInt(200)})
	for serial, want := range map[int]string{200: "", 201: "serial number"} {
		identifier := encode(t, struct {
			Key    []byte `asn1:"tag:0"`
			Serial int    `asn1:"tag:2"`
		}{root.Certificate.SubjectKeyId, serial})
		leaf := root.Sign(x509.Certificate{ExtraExtensions: []pkix.Extension{{Id: []int{2, 5, 29, 35}, Value: identifier}}})
		wantVerdict(t, "a leaf", NewAnchors(root.Certificate).Verify(chain{leaf.Certificate}, asClient), want)
	}
}

func TestAServersRSAKeyMayBeForEnciphermentOnly(t *testing.T) {
	root := securitytest.NewAuthority(t)
	anchors, leaf := NewAnchors(root.Certificate), root.Sign(x509.Certificate{KeyUsage: x509.KeyUsageKeyEncipherment}).Certificate
	wantVerdict(t, "ECDSA", anchors.Verify(chain{leaf}, asServer), "lacks digitalSignature")
	leaf.PublicKeyAlgorithm = x509.RSA
	wantVerdict(t, "a server", anchors.Verify(chain{leaf}, asServer), "")
	wantVerdict(t, "a client", anchors.Verify(chain{leaf}, asClient), "lacks digitalSignature")
}

func TestConstraintsCoverEveryHostThatAServerCouldMatch(t *testing.T) {
	limited := x509.Certificate{PermittedDNSDomains: []string{"ours.test"}, ExcludedDNSDomains: []string{"kafka-1.ours.test"}}
	for host, want := range map[string]string{
		"a.ours.test": "", "k*.a.ours.test": "", "a.theirs.test": "not permitted",
		"*.theirs.test": "not permitted", "*.ours.test": "excluded", "kafka-*.ours.test": "excluded",
	} {
		wantVerdictBelow(t, host, limited, x509.Certificate{DNSNames: []string{host}}, asServer, want)
		wantVerdictBelow(t, "CN="+host, limited, x509.Certificate{Subject: pkix.Name{CommonName: host}}, asServer, want)
	}
	anchor := below(securitytest.NewAuthority(t), "limited", limited)
	wantVerdict(t, "a user", NewAnchors(anchor.Certificate).Verify(chain{anchor.IssueWithoutHosts("billing").Certificate}, asClient), "")
}

func TestConstraintsOnOtherKindsOfName(t *testing.T) {
	type names = []asn1.RawValue
	directory := func(der []byte) asn1.RawValue {
		return asn1.RawValue{Class: asn1.ClassContextSpecific, Tag: 4, IsCompound: true, Bytes: der}
	}
	acme, other := pkix.Name{Organization: []string{"Acme"}}, pkix.Name{Organization: []string{"Other"}}
	inAcme, inOther := directory(encode(t, acme.ToRDNSequence())), directory(encode(t, other.ToRDNSequence()))
	unreadable := directory(encode(t, pkix.RDNSequence{{{Type: []int{2, 5, 4, 10}, Value: asn1.RawValue{Tag: 28, Bytes: []byte("\x00\x00\x00A")}}}}))
	registered := asn1.RawValue{Class: asn1.ClassContextSpecific, Tag: 8, Bytes: []byte{42, 3}}
	const permitted, excluded = 0, 1
	for name, c := range map[string]struct {
		list     int
		base     asn1.RawValue
		subject  pkix.Name
		altNames names
		want     string
	}{
		"a permitted subject":           {permitted, inAcme, acme, names{inAcme, registered}, ""},
		"another subject":               {permitted, inAcme, other, nil, "not permitted"},
		"an excluded subject":           {excluded, inAcme, acme, nil, "not permitted"},
		"another alternative subject":   {permitted, inAcme, acme, names{inOther}, "not permitted"},
		"an unreadable exclusion":       {excluded, unreadable, acme, nil, "cannot be checked"},
		"an unreadable name":            {excluded, inOther, acme, names{unreadable}, "cannot be checked"},
		"an unknown kind that it lacks": {permitted, registered, acme, names{inAcme}, ""},
		"an unknown kind, permitted":    {permitted, registered, acme, names{registered}, "cannot be checked"},
		"an unknown kind, excluded":     {excluded, registered, acme, names{registered}, "cannot be checked"},
	} {
		list := asn1.RawValue{Class: asn1.ClassContextSpecific, Tag: c.list, IsCompound: true, Bytes: encode(t, names{c.base})}
		issuer := x509.Certificate{ExtraExtensions: []pkix.Extension{{Id: []int{2, 5, 29, 30}, Critical: true, Value: encode(t, names{list})}}}
		leaf := x509.Certificate{Subject: c.subject}
		if c.altNames != nil {
			leaf.ExtraExtensions = []pkix.Extension{{Id: []int{2, 5, 29, 17}, Value: encode(t, c.altNames)}}
		}
		wantVerdictBelow(t, name, issuer, leaf, asClient, c.want)
	}
}

func TestAChainIsBoundedInBytes(t *testing.T) {
	root := securitytest.NewAuthority(t)
	large := root.Sign(x509.Certificate{Subject: pkix.Name{CommonName: strings.Repeat("x", 20_000)}}).Certificate
	wantVerdict(t, "one", NewAnchors(root.Certificate).Verify(chain{large}, asClient), "")
	wantVerdict(t, "two", NewAnchors(root.Certificate).Verify(slices.Repeat(chain{large}, 2), asClient), "more than 32 KiB")
}
