package pbe

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/des"
	"crypto/pbkdf2"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509/pkix"
	"hash"

	"golang.org/x/crypto/scrypt"
)

const (
	oidPBKDF2 = "1.2.840.113549.1.5.12"
	oidPBES2  = "1.2.840.113549.1.5.13"
	oidScrypt = "1.3.6.1.4.1.11591.4.11"
)

var ciphers = map[string]struct {
	create   func(key []byte) (cipher.Block, error)
	keyBytes int
}{
	"2.16.840.1.101.3.4.1.2":  {aes.NewCipher, 16},
	"2.16.840.1.101.3.4.1.22": {aes.NewCipher, 24},
	"2.16.840.1.101.3.4.1.42": {aes.NewCipher, 32},
	"1.2.840.113549.3.7":      {des.NewTripleDESCipher, 24},
}

var hmacs = map[string]func() hash.Hash{
	"":                    sha1.New, // the default
	"1.2.840.113549.2.7":  sha1.New,
	"1.2.840.113549.2.8":  sha256.New224,
	"1.2.840.113549.2.9":  sha256.New,
	"1.2.840.113549.2.10": sha512.New384,
	"1.2.840.113549.2.11": sha512.New,
	"1.2.840.113549.2.12": sha512.New512_224,
	"1.2.840.113549.2.13": sha512.New512_256,
}

// twoSteps are the parameters of PBES2 and PBMAC1: how to derive a key, and what to use it for.
type twoSteps struct{ Derivation, Use pkix.AlgorithmIdentifier }

type pbkdf2Parameters struct {
	Salt       []byte
	Iterations int
	KeyBytes   int                      `asn1:"optional"`
	HMAC       pkix.AlgorithmIdentifier `asn1:"optional"`
}

// decryptPBES2 is RFC 8018, section 6.2.
func (b *Budget) decryptPBES2(der, data []byte, password secret) ([]byte, error) {
	var steps twoSteps
	if err := unmarshal(der, &steps); err != nil {
		return nil, err
	}
	c, known := ciphers[steps.Use.Algorithm.String()]
	if !known {
		return nil, unsupported(steps.Use)
	}
	key, err := b.deriveKey(steps.Derivation, password, c.keyBytes)
	if err != nil {
		return nil, err
	}
	return decryptCBC(c.create, key, steps.Use.Parameters.Bytes, data)
}

func (b *Budget) deriveKey(derivation pkix.AlgorithmIdentifier, password secret, size int) ([]byte, error) {
	switch derivation.Algorithm.String() {
	case oidPBKDF2:
		var p pbkdf2Parameters
		if err := unmarshal(derivation.Parameters.FullBytes, &p); err != nil {
			return nil, err
		}
		newHash, known := hmacs[p.HMAC.Algorithm.String()]
		if !known {
			return nil, unsupported(p.HMAC)
		}
		if err := b.spend(p.Iterations); err != nil {
			return nil, err
		}
		return pbkdf2.Key(newHash, password.text, p.Salt, p.Iterations, size)
	case oidScrypt:
		return b.deriveWithScrypt(derivation.Parameters.FullBytes, password, size)
	}
	return nil, unsupported(derivation)
}

func (b *Budget) deriveWithScrypt(der []byte, password secret, size int) ([]byte, error) {
	const maxBlocks, maxFactor = 1 << 19, 64 // a block takes 128 bytes
	var p struct {
		Salt    []byte
		N, R, P int
	}
	if err := unmarshal(der, &p); err != nil || min(p.N, p.R, p.P) < 1 {
		return nil, errDamaged
	}
	if max(p.R, p.P) > maxFactor || p.N > maxBlocks/p.R {
		return nil, errTooCostly
	}
	if err := b.spend(p.N * p.R * p.P); err != nil {
		return nil, err
	}
	return scrypt.Key([]byte(password.text), p.Salt, p.N, p.R, p.P, size)
}
