package security

import (
	"context"
	"crypto/x509"
	"fmt"
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/millrace-broker/millrace/internal/config"
)

// Resolver is the part of [net.Resolver] that finds the names of an address.
type Resolver interface {
	LookupAddr(ctx context.Context, address string) (names []string, err error)
	LookupNetIP(ctx context.Context, network, name string) ([]netip.Addr, error)
}

// NewZooKeeperTLS is [NewClientTLS] with the host check of ZooKeeper's client. That also takes a certificate for the
// address that was reached and, if an address was dialled, one for its reverse name.
func NewZooKeeperTLS(settings *config.TLS, resolver Resolver) (*ClientTLS, error) {
	c, err := NewClientTLS(settings)
	// Whoever controls DNS chooses those, and a public authority would give them a certificate for their choice.
	if c != nil && c.anchors != nil {
		c.resolver = resolver
	}
	return c, err
}

func (c *ClientTLS) verifyHost(ctx context.Context, leaf *x509.Certificate, host string, peer net.Addr) error {
	if namesHost(leaf, host) {
		return nil
	}
	mismatch := fmt.Errorf("the peer's certificate is for the names %q and the addresses %v, not for %s",
		hostNames(leaf), leaf.IPAddresses, host)
	reached, isTCP := peer.(*net.TCPAddr)
	if c.resolver == nil || !isTCP {
		return mismatch
	}
	address := reached.AddrPort().Addr().Unmap().WithZone("")
	onlyCN := len(leaf.DNSNames) == 0 && len(leaf.IPAddresses) == 0
	if namesHost(leaf, address.String()) || onlyCN && leaf.Subject.CommonName == address.String() {
		return nil
	}
	if _, err := netip.ParseAddr(host); err != nil {
		return mismatch
	}
	names, _ := c.resolver.LookupAddr(ctx, address.String()) // an error may come with the names that are good
	for _, name := range names {
		if namesHost(leaf, name) && c.resolvesTo(ctx, name, address) {
			return nil
		}
	}
	return fmt.Errorf("%w, nor for a reverse name that resolves to that address (it has %.200q)", mismatch, names)
}

// resolvesTo keeps the owner of an address from claiming any name, as Java does.
func (c *ClientTLS) resolvesTo(ctx context.Context, name string, address netip.Addr) bool {
	found, err := c.resolver.LookupNetIP(ctx, "ip", name)
	return err == nil && slices.ContainsFunc(found, func(a netip.Addr) bool { return a.Unmap().WithZone("") == address })
}

// hostNames follows Java: the CN counts for a host name, but only in a certificate without DNS names.
func hostNames(leaf *x509.Certificate) []string {
	if len(leaf.DNSNames) == 0 && leaf.Subject.CommonName != "" {
		return []string{leaf.Subject.CommonName}
	}
	return leaf.DNSNames
}

func namesHost(leaf *x509.Certificate, host string) bool {
	if address, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		return slices.ContainsFunc(leaf.IPAddresses, net.IP(address.AsSlice()).Equal)
	}
	return slices.ContainsFunc(hostNames(leaf), func(pattern string) bool { return matchesHost(pattern, host) })
}

// matchesHost follows Java, which takes a star anywhere in the first label, as in kafka-*.example.com.
func matchesHost(pattern, host string) bool {
	if strings.ContainsFunc(pattern, func(r rune) bool { return r > unicode.MaxASCII }) {
		return false // the Kelvin sign, in lower case, would pass for k
	}
	split := func(name string) (first, domain string) {
		first, domain, _ = strings.Cut(strings.ToLower(strings.TrimSuffix(name, ".")), ".")
		return first, domain
	}
	wanted, wantedDomain := split(pattern)
	label, domain := split(host)
	if domain != wantedDomain || label == "" {
		return false
	}
	if domain == "" || strings.ContainsAny(wanted, `?[\`) {
		return label == wanted
	}
	matches, err := path.Match(wanted, label)
	return err == nil && matches
}
