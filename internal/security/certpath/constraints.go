package certpath

import (
	"crypto/ed25519"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// checkConstraints checks the names and policies in a path whose signatures are known to be good.
func checkConstraints(path []*x509.Certificate, anchor *x509.Certificate, usage x509.ExtKeyUsage) error {
	whole := append(slices.Clip(path), anchor)
	if !slices.ContainsFunc(whole, constrains) {
		return nil
	}
	for i, issuer := range whole {
		if err := checkOtherNames(issuer, whole[:i]); err != nil {
			return err
		}
	}
	// A client's CN is no host. Java holds it to an intermediate's constraints all the same, but not to an anchor's.
	if usage == x509.ExtKeyUsageClientAuth {
		if err := verifyUnsigned(whole); err != nil {
			return err
		}
		whole[len(path)] = &x509.Certificate{Raw: anchor.Raw}
	}
	whole[0] = withImpliedNames(path[0])
	return verifyUnsigned(whole)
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
	// Package x509 would not see that kafka-*.example.com covers an excluded kafka-1.example.com.
	named.DNSNames = slices.Clone(named.DNSNames)
	for i, pattern := range named.DNSNames {
		if label, domain, found := strings.Cut(pattern, "."); found && strings.Contains(label, "*") {
			named.DNSNames[i] = "*." + domain
		}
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
