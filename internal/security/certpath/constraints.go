package certpath

import (
	"crypto/ed25519"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"net"
	"regexp"
	"slices"
	"sync"
	"time"
)

// checkConstraints checks the names and policies in a path whose signatures are known to be good.
func checkConstraints(path []*x509.Certificate, anchor *x509.Certificate) error {
	if _, found := extension(anchor, oidNameConstraints); found {
		if err := verifyUnsigned(append(slices.Clip(path), anchor)); err != nil {
			return err
		}
	}
	if !slices.ContainsFunc(path, constrains) {
		return nil
	}
	for i, issuer := range path {
		if err := checkSubjects(issuer, path[:i]); err != nil {
			return err
		}
	}
	unconstrained := &x509.Certificate{Raw: anchor.Raw}
	return verifyUnsigned(slices.Concat([]*x509.Certificate{withImpliedNames(path[0])}, path[1:], []*x509.Certificate{unconstrained}))
}

func constrains(c *x509.Certificate) bool {
	_, names := extension(c, oidNameConstraints)
	_, policies := extension(c, oidPolicyConstraint)
	return names || policies
}

const oidEmail = "1.2.840.113549.1.9.1"

var hostName = regexp.MustCompile(`^[\w*-]+(\.[\w*-]+)*\.?$`)

// withImpliedNames adds to the alternative names what in the subject could pass for one, so that constraints apply to it.
func withImpliedNames(leaf *x509.Certificate) *x509.Certificate {
	named := *leaf
	name := leaf.Subject.CommonName
	switch ip := net.ParseIP(name); {
	case ip != nil && len(leaf.IPAddresses) == 0:
		if short := ip.To4(); short != nil {
			ip = short
		}
		named.IPAddresses = []net.IP{ip}
	case ip == nil && len(leaf.DNSNames) == 0 && hostName.MatchString(name):
		named.DNSNames = []string{name}
	}
	_, hasAltNames := extension(leaf, oidAltNames)
	for _, a := range leaf.Subject.Names {
		if address, isText := a.Value.(string); isText && a.Type.String() == oidEmail && !hasAltNames {
			named.EmailAddresses = append(named.EmailAddresses, address)
		}
	}
	named.Extensions = append(slices.Clip(leaf.Extensions), pkix.Extension{Id: asn1.ObjectIdentifier{2, 5, 29, 17}})
	return &named
}

// standIn is a key and its signature of nothing.
var standIn = sync.OnceValues(func() (ed25519.PublicKey, []byte) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	return key.Public().(ed25519.PublicKey), ed25519.Sign(key, nil)
})

// verifyUnsigned has package x509 check the constraints on host names, addresses and policies in a whole path. It
// offers that only together with its other checks, so it gets copies that pass those, and that link in only one way.
func verifyUnsigned(path []*x509.Certificate) error {
	now := time.Now()
	copies := make([]*x509.Certificate, len(path))
	for i, original := range path {
		c := *original
		c.RawSubject, c.RawIssuer = []byte{byte(i)}, []byte{byte(i + 1)}
		c.PublicKeyAlgorithm, c.SignatureAlgorithm, c.RawTBSCertificate = x509.Ed25519, x509.PureEd25519, nil
		c.PublicKey, c.Signature = standIn()
		c.NotBefore, c.NotAfter = now, now
		c.BasicConstraintsValid, c.IsCA, c.MaxPathLen = true, true, -1
		c.UnhandledCriticalExtensions = nil
		copies[i] = &c
	}
	last := len(copies) - 1
	_, err := copies[0].Verify(x509.VerifyOptions{
		Intermediates: poolOf(copies[1:last]),
		Roots:         poolOf(copies[last:]),
		CurrentTime:   now,
		KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	})
	return blame(path[0], err)
}

type subtree struct{ Base asn1.RawValue }

// checkSubjects applies issuer's constraints on distinguished names, which package x509 lacks.
func checkSubjects(issuer *x509.Certificate, below []*x509.Certificate) error {
	der, found := extension(issuer, oidNameConstraints)
	if !found {
		return nil
	}
	var constraints struct {
		Permitted []subtree `asn1:"optional,tag:0"`
		Excluded  []subtree `asn1:"optional,tag:1"`
	}
	if _, err := asn1.Unmarshal(der, &constraints); err != nil {
		return blame(issuer, errors.New("its name constraints are damaged"))
	}
	permitted, excluded := directoryNames(constraints.Permitted), directoryNames(constraints.Excluded)
	for i, c := range below {
		subject := nameParts(c.RawSubject)
		if len(subject) == 0 || i > 0 && SelfIssued(c) {
			continue
		}
		holds := func(base []string) bool { return len(base) <= len(subject) && slices.Equal(base, subject[:len(base)]) }
		if len(permitted) > 0 && !slices.ContainsFunc(permitted, holds) || slices.ContainsFunc(excluded, holds) {
			return blame(c, errors.New("its subject is not permitted by the name constraints of an issuer"))
		}
	}
	return nil
}

func directoryNames(subtrees []subtree) (names [][]string) {
	const directoryNameTag = 4
	for _, s := range subtrees {
		if s.Base.Tag == directoryNameTag {
			names = append(names, nameParts(s.Base.Bytes))
		}
	}
	return names
}
