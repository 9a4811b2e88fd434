package certpath

import (
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"slices"
)

// The tags of GeneralName in RFC 5280, section 4.2.1.6.
const emailTag, dnsTag, directoryTag, uriTag, ipTag = 1, 2, 4, 6, 7

var (
	errNotPermitted = errors.New("its subject is not permitted by the name constraints of an issuer")
	errUncheckable  = errors.New("it has a name that cannot be checked against the name constraints of an issuer")
)

type nameConstraints struct {
	Permitted []subtree `asn1:"optional,tag:0"`
	Excluded  []subtree `asn1:"optional,tag:1"`
}

type subtree struct{ Base asn1.RawValue }

// checkOtherNames applies issuer's constraints on the kinds of name that package x509 passes over.
func checkOtherNames(issuer *x509.Certificate, below []*x509.Certificate) error {
	der, found := extension(issuer, oidNameConstraints)
	if !found {
		return nil
	}
	var constraints nameConstraints
	if _, err := asn1.Unmarshal(der, &constraints); err != nil {
		return blame(issuer, errors.New("its name constraints are damaged"))
	}
	for i, c := range below {
		if i > 0 && SelfIssued(c) {
			continue
		}
		if err := constraints.checkCertificate(c); err != nil {
			return blame(c, err)
		}
	}
	return nil
}

func (n nameConstraints) checkCertificate(c *x509.Certificate) error {
	var names []asn1.RawValue
	if der, found := extension(c, oidAltNames); found {
		if _, err := asn1.Unmarshal(der, &names); err != nil {
			return errUncheckable
		}
	}
	if len(c.Subject.Names) > 0 {
		names = append(names, asn1.RawValue{Tag: directoryTag, Bytes: c.RawSubject})
	}
	for _, name := range names {
		if slices.Contains([]int{emailTag, dnsTag, uriTag, ipTag}, name.Tag) {
			continue
		}
		if err := n.checkName(name); err != nil {
			return err
		}
	}
	return nil
}

func (n nameConstraints) checkName(name asn1.RawValue) error {
	excluded, _, err := within(name, n.Excluded)
	if err != nil {
		return err
	}
	permitted, limited, err := within(name, n.Permitted)
	if err == nil && (excluded || limited && !permitted) {
		return errNotPermitted
	}
	return err
}

// within reports whether name lies in one of subtrees, and whether any is of its kind. Only distinguished names can be
// compared, and RFC 5280 has a certificate refused if a constraint on one of its names is not understood.
func within(name asn1.RawValue, subtrees []subtree) (inside, ofItsKind bool, _ error) {
	for _, s := range subtrees {
		if s.Base.Tag != name.Tag {
			continue
		}
		base, parts := nameParts(s.Base.Bytes), nameParts(name.Bytes)
		if name.Tag != directoryTag || base == nil || parts == nil {
			return false, true, errUncheckable
		}
		if len(base) <= len(parts) && slices.Equal(base, parts[:len(base)]) {
			return true, true, nil
		}
		ofItsKind = true
	}
	return false, ofItsKind, nil
}
