package security

import (
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/millrace-broker/millrace/internal/security/certpath"
)

// StoreFinding is something that an operator should know of a key store or a trust store.
type StoreFinding struct {
	Text    string
	Warning bool
}

// Stores describes the listener's stores, if it has TLS.
func (l *Listener) Stores(now time.Time) []StoreFinding { return l.client.Stores(now) }

// Stores describes c's stores. c may be nil.
func (c *ClientTLS) Stores(now time.Time) []StoreFinding {
	if c == nil {
		return nil
	}
	r := storeReport{now: now}
	if c.keys.format != "" {
		r.describeKeys(c.keys)
	}
	if c.trust.format != "" {
		r.describeTrust(c.trust)
	}
	return r.findings
}

type storeReport struct {
	now      time.Time
	findings []StoreFinding
}

func (r *storeReport) addf(warning bool, format string, args ...any) {
	r.findings = append(r.findings, StoreFinding{fmt.Sprintf(format, args...), warning})
}

func (r *storeReport) describeKeys(held contents) {
	first := held.keys[0]
	r.addf(false, "the key store is %s, and its %v key has a chain of %s",
		held.format, first.chain[0].PublicKeyAlgorithm, english.Plural(len(first.chain), "certificate", ""))
	if len(held.keys) > 1 {
		r.addf(true, "the key store has %d keys, and %q is shown to any peer that it suits", len(held.keys), first.alias)
	}
	r.describeSkipped("key store", held)
	for i, c := range first.chain {
		if certpath.SelfIssued(c) {
			continue // a peer goes by its own copy of a root
		}
		if i > 0 && r.now.After(c.NotAfter) {
			r.addf(true, "the issuer %q in the key store expired on %s", c.Subject, c.NotAfter.UTC().Format(time.DateOnly))
		}
		if certpath.SignedWithSHA1(c) {
			r.addf(true, "the certificate for %q is signed with SHA-1, which can be forged; "+
				"Millrace and many clients refuse it, unless they trust that very certificate", c.Subject)
		}
	}
}

func (r *storeReport) describeTrust(held contents) {
	r.addf(false, "the trust store is %s, and trusts %s", held.format, english.Plural(len(held.trusted), "certificate", ""))
	r.describeSkipped("trust store", held)
	expired := slices.DeleteFunc(slices.Clone(held.trusted), func(c *x509.Certificate) bool { return !r.now.After(c.NotAfter) })
	if len(expired) > 0 {
		r.addf(true, "the trust store has %s, such as %q; as in Kafka, one counts until it is removed",
			english.Plural(len(expired), "expired certificate", ""), expired[0].Subject)
	}
}

func (r *storeReport) describeSkipped(store string, held contents) {
	if len(held.skipped) > 0 {
		r.addf(true, "the %s has %s that cannot be used: %v",
			store, english.Plural(len(held.skipped), "entry", "entries"), held.skipped[0])
	}
}
