package certpath

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
)

// ErrUnsupported marks a certificate or key that is sound, but of a kind that cannot be used.
var ErrUnsupported = errors.New("not supported")

// outline is the part of a certificate that every version and algorithm has.
type outline struct {
	Body struct {
		Version   int `asn1:"optional,explicit,tag:0"`
		Serial    asn1.RawValue
		Algorithm pkix.AlgorithmIdentifier
		Issuer    asn1.RawValue
		Validity  asn1.RawValue
		Subject   asn1.RawValue
	}
	Algorithm pkix.AlgorithmIdentifier
	Signature asn1.BitString
}

// Parse is [x509.ParseCertificate], but takes a negative serial number, and ignores what follows the certificate.
func Parse(der []byte) (*x509.Certificate, error) {
	der = bytes.Clone(der)
	var o outline
	rest, err := asn1.Unmarshal(der, &o)
	if err != nil || len(o.Body.Serial.Bytes) == 0 {
		return nil, errors.New("a certificate is damaged")
	}
	// The parser sees a positive serial. Its result points into der, so it gets the true bytes back afterwards.
	serial := o.Body.Serial.Bytes
	first := serial[0]
	negative := first >= 0x80
	if negative {
		serial[0] = 1
	}
	c, err := x509.ParseCertificate(der[:len(der)-len(rest)])
	serial[0] = first
	if err != nil {
		var subject pkix.RDNSequence
		_, _ = asn1.Unmarshal(o.Body.Subject.FullBytes, &subject) // it only names the certificate
		return nil, fmt.Errorf("the certificate for %.200q is %w (%w)", subject, ErrUnsupported, err)
	}
	if negative {
		c.SerialNumber.SetBytes(serial)
		c.SerialNumber.Sub(c.SerialNumber, new(big.Int).Lsh(big.NewInt(1), uint(8*len(serial))))
	}
	return c, nil
}

const oidPSS = "1.2.840.113549.1.1.10"

// KeyKind names an algorithm that Java has and Go's TLS lacks.
func KeyKind(algorithm asn1.ObjectIdentifier) string {
	switch id := algorithm.String(); id {
	case oidPSS:
		return "RSASSA-PSS"
	case "1.2.840.10040.4.1":
		return "DSA"
	case "1.3.101.113":
		return "Ed448"
	case "1.2.840.10045.2.1":
		return "EC on another curve"
	default:
		return fmt.Sprintf("%.60s", id)
	}
}

// publicKey also reads an RSA key that is reserved for PSS.
func publicKey(c *x509.Certificate) (crypto.PublicKey, error) {
	const maxKeyBytes = 1100 // 8,192 bits and their framing, as crypto/tls allows a peer
	if c.PublicKey != nil && c.PublicKeyAlgorithm != x509.DSA {
		return c.PublicKey, nil
	}
	var info struct {
		Algorithm pkix.AlgorithmIdentifier
		Key       asn1.BitString
	}
	if _, err := asn1.Unmarshal(c.RawSubjectPublicKeyInfo, &info); err != nil {
		return nil, err
	}
	if id := info.Algorithm.Algorithm; id.String() != oidPSS || len(info.Key.Bytes) > maxKeyBytes {
		return nil, fmt.Errorf("its key is %s, which is %w; use an authority with an RSA, ECDSA or Ed25519 key",
			KeyKind(id), ErrUnsupported)
	}
	return x509.ParsePKCS1PublicKey(info.Key.Bytes)
}

func extension(c *x509.Certificate, id string) (value []byte, found bool) {
	for _, e := range c.Extensions {
		if e.Id.String() == id {
			return e.Value, true
		}
	}
	return nil, false
}

// nameParts returns the relative names of a distinguished name in the form in which Java compares them: without
// regard to case, runs of spaces, or the type of string. It returns nil for a name that it cannot read.
func nameParts(der []byte) []string {
	var name pkix.RDNSequence
	if _, err := asn1.Unmarshal(der, &name); err != nil {
		return nil
	}
	parts := make([]string, len(name))
	for i, set := range name {
		var attributes []string
		for _, a := range set {
			text, isText := a.Value.(string)
			if !isText {
				return nil
			}
			attributes = append(attributes, fmt.Sprintf("%s=%q", a.Type, strings.Join(strings.Fields(strings.ToLower(text)), " ")))
		}
		slices.Sort(attributes)
		parts[i] = strings.Join(attributes, "+")
	}
	return parts
}

func canonical(name []byte) string {
	if parts := nameParts(name); parts != nil {
		return strings.Join(parts, ",")
	}
	return string(name)
}

// nameCache remembers canonical names, which a search compares again and again.
type nameCache map[string]string

func (n nameCache) canonical(name []byte) string {
	text, known := n[string(name)]
	if !known {
		text = canonical(name)
		n[string(name)] = text
	}
	return text
}

func (n nameCache) same(a, b []byte) bool {
	return bytes.Equal(a, b) || n.canonical(a) == n.canonical(b)
}

func (n nameCache) mayHaveIssued(issuer, c *x509.Certificate) bool {
	named, has := c.AuthorityKeyId, issuer.SubjectKeyId
	return (len(named) == 0 || len(has) == 0 || bytes.Equal(named, has)) && n.same(issuer.RawSubject, c.RawIssuer)
}

// SelfIssued reports whether c names itself as its issuer.
func SelfIssued(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, c.RawIssuer) }
