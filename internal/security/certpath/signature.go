package certpath

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"

	"github.com/millrace-broker/millrace/internal/security/pbe"
)

const (
	oidRSAWithSHA224   = "1.2.840.113549.1.1.14"
	oidECDSAWithSHA224 = "1.2.840.10045.4.3.1"
	oidMGF1            = "1.2.840.113549.1.1.8"
)

var (
	errOtherSigner = errors.New("another key has signed it")
	errSHA1        = errors.New("it is signed with SHA-1, which can be forged; " +
		"sign it with SHA-256, or put this certificate itself in the trust store")
)

// SignedWithSHA1 reports whether c counts only where it is itself trusted, since its signature could be forged.
func SignedWithSHA1(c *x509.Certificate) bool {
	if c.SignatureAlgorithm != x509.UnknownSignatureAlgorithm {
		return c.SignatureAlgorithm == x509.SHA1WithRSA || c.SignatureAlgorithm == x509.ECDSAWithSHA1
	}
	var o outline
	if _, err := asn1.Unmarshal(c.Raw, &o); err != nil || o.Algorithm.Algorithm.String() != oidPSS {
		return false
	}
	options, ok := pssOptions(o.Algorithm.Parameters.FullBytes)
	return ok && options.Hash == crypto.SHA1
}

// checkSignature returns errOtherSigner unless issuer's key has signed c, or another error if it cannot tell.
func checkSignature(c, issuer *x509.Certificate) error {
	key, err := publicKey(issuer)
	if err != nil {
		return blame(issuer, err)
	}
	if c.SignatureAlgorithm == x509.UnknownSignatureAlgorithm {
		return checkOtherSignature(c, key)
	}
	// Unlike CheckSignatureFrom, this takes SHA-1, with which a root may sign itself.
	err = (&x509.Certificate{PublicKey: key}).CheckSignature(c.SignatureAlgorithm, c.RawTBSCertificate, c.Signature)
	if _, insecure := errors.AsType[x509.InsecureAlgorithmError](err); insecure {
		return blame(c, err)
	}
	return signedUnless(err != nil)
}

// checkOtherSignature has the algorithms that package x509 lacks.
func checkOtherSignature(c *x509.Certificate, key crypto.PublicKey) error {
	var o outline
	if _, err := asn1.Unmarshal(c.Raw, &o); err != nil {
		return blame(c, err)
	}
	digest := func(hash crypto.Hash) []byte {
		h := hash.New()
		h.Write(c.RawTBSCertificate)
		return h.Sum(nil)
	}
	rsaKey, isRSA := key.(*rsa.PublicKey)
	ecKey, isEC := key.(*ecdsa.PublicKey)
	switch o.Algorithm.Algorithm.String() {
	case oidRSAWithSHA224:
		return signedUnless(!isRSA || rsa.VerifyPKCS1v15(rsaKey, crypto.SHA224, digest(crypto.SHA224), c.Signature) != nil)
	case oidECDSAWithSHA224:
		return signedUnless(!isEC || !ecdsa.VerifyASN1(ecKey, digest(crypto.SHA224), c.Signature))
	case oidPSS:
		if options, ok := pssOptions(o.Algorithm.Parameters.FullBytes); ok {
			return signedUnless(!isRSA || rsa.VerifyPSS(rsaKey, options.Hash, digest(options.Hash), c.Signature, options) != nil)
		}
	}
	return blame(c, fmt.Errorf("its signature, of the kind %.60s, is %w; sign it with SHA-256", o.Algorithm.Algorithm, ErrUnsupported))
}

// pssOptions reads the parameters of RFC 4055, section 3.1. Package x509 takes only a salt as long as the hash, while
// OpenSSL 3.0 makes it as long as will fit.
func pssOptions(der []byte) (_ *rsa.PSSOptions, ok bool) {
	const maxSaltBytes = 2048
	var p struct {
		Hash      pkix.AlgorithmIdentifier `asn1:"optional,explicit,tag:0"`
		Mask      pkix.AlgorithmIdentifier `asn1:"optional,explicit,tag:1"`
		SaltBytes int                      `asn1:"optional,explicit,tag:2,default:20"`
		Trailer   int                      `asn1:"optional,explicit,tag:3,default:1"`
	}
	if _, err := asn1.Unmarshal(der, &p); err != nil || p.SaltBytes < 0 || p.SaltBytes > maxSaltBytes || p.Trailer != 1 {
		return nil, false
	}
	hash, maskHash := crypto.SHA1, crypto.SHA1
	if p.Hash.Algorithm != nil {
		hash = pbe.Digests[p.Hash.Algorithm.String()]
	}
	if p.Mask.Algorithm != nil {
		var named pkix.AlgorithmIdentifier
		if _, err := asn1.Unmarshal(p.Mask.Parameters.FullBytes, &named); err != nil || p.Mask.Algorithm.String() != oidMGF1 {
			return nil, false
		}
		maskHash = pbe.Digests[named.Algorithm.String()]
	}
	return &rsa.PSSOptions{Hash: hash, SaltLength: p.SaltBytes}, hash != 0 && hash == maskHash
}

func signedUnless(wrong bool) error {
	if wrong {
		return errOtherSigner
	}
	return nil
}
