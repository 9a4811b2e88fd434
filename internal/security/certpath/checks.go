package certpath

import (
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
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
	if !allows(c, x509.KeyUsageDigitalSignature) {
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
	between := slices.DeleteFunc(slices.Clone(path[1:]), SelfIssued)
	if c.MaxPathLen >= 0 && len(between) > c.MaxPathLen {
		return blame(c, fmt.Errorf("it allows only %d authorities below it", c.MaxPathLen))
	}
	return blame(c, checkUntrusted(c))
}

// checkAnchor keeps a peer whose own certificate is trusted from signing others. Before version 3 there was no mark.
func checkAnchor(c *x509.Certificate) error {
	if c.Version >= 3 && !isAuthority(c) {
		return blame(c, errNoAuthority)
	}
	return nil
}

func isAuthority(c *x509.Certificate) bool { return c.IsCA && allows(c, x509.KeyUsageCertSign) }

func allows(c *x509.Certificate, usage x509.KeyUsage) bool {
	_, limited := extension(c, oidKeyUsage)
	return !limited || c.KeyUsage&usage != 0
}
