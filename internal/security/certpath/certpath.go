// Package certpath decides whether a trust store vouches for a chain of certificates, by the rules of Java 17.
//
// They differ from those of package x509. A trusted certificate needs no valid dates, and may be the peer's own. Only
// the peer's extended key usage counts, and so does its key usage. Names match without regard to case. Signatures may
// use SHA-224, or PSS with any salt.
//
// Where Java's rules would let somebody vouch for more than was meant, this package is stricter. It refuses signatures
// with SHA-1, holds a trusted authority to its path length and name constraints, and lets only a root of version 1 sign.
//
// Certificates are never changed, and [Anchors] are safe for concurrent use.
package certpath

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
)

// Bounds on what a peer can make us do. The first two are Java's.
const (
	maxCertificates = 10
	maxChainBytes   = 32 << 10 // printing a name takes time that grows with the square of its length
	maxSignatures   = 50
)

// Anchors are the trusted certificates. Nil stands for the machine's authorities, to which the rules of x509 apply too.
type Anchors struct {
	bySubject map[string][]*x509.Certificate
	pool      *x509.CertPool
}

// NewAnchors returns anchors that vouch for the given certificates, and for what the authorities among them have signed.
func NewAnchors(trusted ...*x509.Certificate) *Anchors {
	a := &Anchors{map[string][]*x509.Certificate{}, x509.NewCertPool()}
	for _, c := range trusted {
		subject := canonical(c.RawSubject)
		a.bySubject[subject] = append(a.bySubject[subject], c)
		a.pool.AddCert(c)
	}
	return a
}

// Pool returns the anchors as crypto/tls wants them, to name them to a client.
func (a *Anchors) Pool() *x509.CertPool {
	if a == nil {
		return nil
	}
	return a.pool
}

// Verify checks a peer's certificate, which comes first in chain, for [x509.ExtKeyUsageServerAuth] or
// [x509.ExtKeyUsageClientAuth]. If nobody trusted has signed it, the error is an [x509.UnknownAuthorityError].
func (a *Anchors) Verify(chain []*x509.Certificate, usage x509.ExtKeyUsage) error {
	size := 0
	for _, c := range chain {
		size += len(c.Raw)
	}
	switch {
	case len(chain) == 0:
		return errors.New("the peer has no certificate")
	case len(chain) > maxCertificates:
		return fmt.Errorf("the peer's chain has more than %d certificates", maxCertificates)
	case size > maxChainBytes:
		return fmt.Errorf("the peer's chain has more than %d KiB", maxChainBytes>>10)
	}
	leaf := chain[0]
	if a != nil && slices.ContainsFunc(a.bySubject[canonical(leaf.RawSubject)], leaf.Equal) {
		return nil
	}
	if err := checkLeaf(leaf, usage); err != nil {
		return blame(leaf, err)
	}
	if a == nil {
		_, err := leaf.Verify(x509.VerifyOptions{Intermediates: poolOf(chain[1:]), KeyUsages: []x509.ExtKeyUsage{usage}})
		return err
	}
	s := search{anchors: a, usage: usage, offered: chain[1:], names: nameCache{}}
	switch {
	case s.complete([]*x509.Certificate{leaf}):
		return nil
	case s.obstacle != nil:
		return s.obstacle
	}
	return x509.UnknownAuthorityError{Cert: leaf}
}

// search looks for a path from a peer's certificate to an anchor.
type search struct {
	anchors    *Anchors
	usage      x509.ExtKeyUsage
	names      nameCache
	offered    []*x509.Certificate // by the peer, in any order
	signatures int                 // checked so far
	obstacle   error               // the first fault in a path that might have led there
}

// complete reports whether path, which is sound so far, can be continued to an anchor.
func (s *search) complete(path []*x509.Certificate) bool {
	last := path[len(path)-1]
	for _, anchor := range s.anchors.bySubject[s.names.canonical(last.RawIssuer)] {
		if s.signed(last, anchor) && s.passes(checkAnchor(anchor, path)) && s.passes(checkConstraints(path, anchor, s.usage)) {
			return true
		}
	}
	for _, issuer := range s.offered {
		if slices.ContainsFunc(path, issuer.Equal) || !s.signed(last, issuer) {
			continue
		}
		err := checkIntermediate(issuer, path)
		if err != nil && SelfIssued(issuer) {
			continue // what is wrong with this root is that nobody trusts it
		}
		if s.passes(err) && s.complete(append(slices.Clip(path), issuer)) {
			return true
		}
	}
	return false
}

func (s *search) signed(c, issuer *x509.Certificate) bool {
	if s.signatures == maxSignatures || !s.names.mayHaveIssued(issuer, c) {
		return false
	}
	s.signatures++
	err := checkSignature(c, issuer)
	if err == nil && SignedWithSHA1(c) {
		err = blame(c, errSHA1)
	}
	return !errors.Is(err, errOtherSigner) && s.passes(err)
}

func (s *search) passes(err error) bool {
	if s.obstacle == nil {
		s.obstacle = err
	}
	return err == nil
}

// Chain returns leaf and its issuers in the order in which TLS sends them, and leaves out what else others holds.
func Chain(leaf *x509.Certificate, others []*x509.Certificate) []*x509.Certificate {
	chain, names := []*x509.Certificate{leaf}, nameCache{}
	for i := 0; i < len(chain); i++ {
		if SelfIssued(chain[i]) && !errors.Is(checkSignature(chain[i], chain[i]), errOtherSigner) {
			continue
		}
		for _, c := range others {
			if len(chain) < maxCertificates && !slices.ContainsFunc(chain, c.Equal) && names.mayHaveIssued(c, chain[i]) {
				chain = append(chain, c)
			}
		}
	}
	return chain
}

// Mentions reports whether one of the subjects that a server trusts is chain's own, or one of its issuers.
func Mentions(chain []*x509.Certificate, subjects [][]byte) bool {
	names := nameCache{}
	return slices.ContainsFunc(subjects, func(subject []byte) bool {
		issued := func(c *x509.Certificate) bool { return names.same(c.RawIssuer, subject) }
		return slices.ContainsFunc(chain, issued) || names.same(chain[0].RawSubject, subject)
	})
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, c := range certificates {
		pool.AddCert(c)
	}
	return pool
}

func blame(c *x509.Certificate, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the certificate for %.200q: %w", c.Subject, err)
}
