package web

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// knownHost reports whether a Host header names this broker. Without that check, any web
// site could point its own name at the listener's address and read it through a visitor's browser.
func knownHost(header string, others func() []string) bool {
	host := canonical((&url.URL{Host: header}).Hostname())
	if _, err := netip.ParseAddr(host); err == nil || host == "localhost" || strings.HasSuffix(host, ".localhost") {
		return true
	}
	return host != "" && slices.ContainsFunc(others(), func(other string) bool { return canonical(other) == host })
}

func canonical(host string) string { return strings.ToLower(strings.TrimSuffix(host, ".")) }
