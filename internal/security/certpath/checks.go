package certpath

import (
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"
)

const (
	oidKeyUsage         = "2.5.29.15"
	oidAltNames         = "2.5.29.17"
	oidBasicConstraints = "2.5.29.19"
	oidNameConstraints  = "2.5.29.30"
	oidPolicies         = "2.5.29.32"
	oidPolicyMappings   = "2.5.29.33"
	oidAuthorityKeyID   = "2.5.29.35"
	oidPolicyConstraint = "2.5.29.36"
	oidExtendedKeyUsage = "2.5.29.37"
	oidInhibitAnyPolicy = "2.5.29.54"
	oidNetscapeType     = "2.16.840.1.113730.1.1"
)

var mayBeCritical = []string{
	oidKeyUsage, oidAltNames, oidBasicConstraints, oidNameConstraints, oidPolicies, oidPolicyMappings, oidPolicyConstraint,
	oidExtendedKeyUsage, oidInhibitAnyPolicy,
}

var errNoAuthority = errors.New("it has signed another, but is not marked as an authority; " +
	"issue it again with CA:TRUE, and with keyCertSign if it has a key usage")

// checkUntrusted has the checks from which an anchor is exempt.
func checkUntrusted(c *x509.Certificate) error {
	switch now := time.Now(); {
	case now.After(c.NotAfter):
		return fmt.Errorf("it expired at %s", c.NotAfter.UTC().Format(time.RFC3339))
	case now.Before(c.NotBefore):
		return fmt.Errorf("it is not valid before %s", c.NotBefore.UTC().Format(time.RFC3339))
	}
	for _, e := range c.Extensions {
		if e.Critical && !slices.Contains(mayBeCritical, e.Id.String()) {
			return fmt.Errorf("it has the unknown critical extension %.60s", e.Id)
		}
	}
	return nil
}

func checkLeaf(c *x509.Certificate, usage x509.ExtKeyUsage) error {
	if err := checkUntrusted(c); err != nil {
		return err
	}
	keyUsages := x509.KeyUsageDigitalSignature
	if usage == x509.ExtKeyUsageServerAuth && c.PublicKeyAlgorithm == x509.RSA {
		keyUsages |= x509.KeyUsageKeyEncipherment // OpenSSL takes that, and so does Java with the TLS_RSA suites
	}
	if !allows(c, keyUsages) {
		return errors.New("its key usage lacks digitalSignature")
	}
	name, netscapeBit, usages := "clientAuth", 0, []x509.ExtKeyUsage{usage, x509.ExtKeyUsageAny}
	if usage == x509.ExtKeyUsageServerAuth {
		name, netscapeBit = "serverAuth", 1
		usages = append(usages, x509.ExtKeyUsageMicrosoftServerGatedCrypto, x509.ExtKeyUsageNetscapeServerGatedCrypto)
	}
	_, limited := extension(c, oidExtendedKeyUsage)
	if limited && !slices.ContainsFunc(c.ExtKeyUsage, func(u x509.ExtKeyUsage) bool { return slices.Contains(usages, u) }) {
		return fmt.Errorf("its extended key usage lacks %s", name)
	}
	if der, limited := extension(c, oidNetscapeType); limited {
		var types asn1.BitString
		if _, err := asn1.Unmarshal(der, &types); err != nil || types.At(netscapeBit) == 0 {
			return fmt.Errorf("its nsCertType does not allow %s", name)
		}
	}
	return nil
}

// checkIntermediate checks c as the issuer of the last certificate in path.
func checkIntermediate(c *x509.Certificate, path []*x509.Certificate) error {
	if !isAuthority(c) {
		return blame(c, errNoAuthority)
	}
	if err := checkPathLength(c, path); err != nil {
		return err
	}
	return blame(c, checkUntrusted(c))
}

// checkAnchor checks the trusted c as the issuer of the last certificate in path.
func checkAnchor(c *x509.Certificate, path []*x509.Certificate) error {
	// Before version 3 there was no mark, so only its issuer tells a root from a peer whose own certificate is trusted.
	if c.Version < 3 && SelfIssued(c) {
		return nil
	}
	if !isAuthority(c) {
		return blame(c, errNoAuthority)
	}
	last := path[len(path)-1]
	if serial := issuersSerial(last); serial != nil && serial.Cmp(c.SerialNumber) != 0 {
		return blame(last, errors.New("its authority key identifier has another serial number than the trusted issuer"))
	}
	return checkPathLength(c, path)
}

func checkPathLength(issuer *x509.Certificate, path []*x509.Certificate) error {
	between := slices.DeleteFunc(slices.Clone(path[1:]), SelfIssued)
	if issuer.MaxPathLen >= 0 && len(between) > issuer.MaxPathLen {
		return blame(issuer, fmt.Errorf("it allows only %d authorities below it", issuer.MaxPathLen))
	}
	return nil
}

// issuersSerial returns the serial number in c's authority key identifier, or nil.
func issuersSerial(c *x509.Certificate) *big.Int {
	var identifier struct {
		Key    asn1.RawValue `asn1:"optional,tag:0"`
		Issuer asn1.RawValue `asn1:"optional,tag:1"`
		Serial *big.Int      `asn1:"optional,tag:2"`
	}
	der, _ := extension(c, oidAuthorityKeyID)
	if _, err := asn1.Unmarshal(der, &identifier); err != nil {
		return nil
	}
	return identifier.Serial
}

func isAuthority(c *x509.Certificate) bool { return c.IsCA && allows(c, x509.KeyUsageCertSign) }

func allows(c *x509.Certificate, usage x509.KeyUsage) bool {
	_, limited := extension(c, oidKeyUsage)
	return !limited || c.KeyUsage&usage != 0
}
