package pbe

import (
	"crypto"
	"crypto/hmac"
	"crypto/sha512"
	"crypto/x509/pkix"
	"hash"
)

const oidPBMAC1 = "1.2.840.113549.1.5.14"

// Digests are the hashes that stores and certificates name, by their object identifiers.
var Digests = map[string]crypto.Hash{
	"1.3.14.3.2.26":          crypto.SHA1,
	"2.16.840.1.101.3.4.2.1": crypto.SHA256,
	"2.16.840.1.101.3.4.2.2": crypto.SHA384,
	"2.16.840.1.101.3.4.2.3": crypto.SHA512,
	"2.16.840.1.101.3.4.2.4": crypto.SHA224,
	"2.16.840.1.101.3.4.2.5": crypto.SHA512_224,
	"2.16.840.1.101.3.4.2.6": crypto.SHA512_256,
}

// macData is that of RFC 7292, section 4.
type macData struct {
	MAC struct {
		Algorithm pkix.AlgorithmIdentifier
		Digest    []byte
	}
	Salt       []byte
	Iterations int `asn1:"optional,default:1"`
}

// CheckMAC checks the content of a PKCS#12 store against its MacData.
func (b *Budget) CheckMAC(der, content []byte, password string) error {
	var m macData
	if err := unmarshal(der, &m); err != nil {
		return err
	}
	for _, secret := range encodings(password) {
		mac, err := b.newMAC(m, secret)
		if err != nil {
			return err
		}
		mac.Write(content)
		if hmac.Equal(mac.Sum(nil), m.MAC.Digest) {
			return nil
		}
	}
	return ErrWrongPassword
}

func (b *Budget) newMAC(m macData, password secret) (hash.Hash, error) {
	id := m.MAC.Algorithm.Algorithm.String()
	if id == oidPBMAC1 {
		return b.newPBMAC1(m.MAC.Algorithm.Parameters.FullBytes, password)
	}
	digest, known := Digests[id]
	if !known {
		return nil, unsupported(m.MAC.Algorithm)
	}
	if err := b.spend(m.Iterations); err != nil {
		return nil, err
	}
	key := parameters{m.Salt, m.Iterations}.derive(digest.New(), password, forMAC, digest.Size())
	return hmac.New(digest.New, key), nil
}

// newPBMAC1 is RFC 9579.
func (b *Budget) newPBMAC1(der []byte, password secret) (hash.Hash, error) {
	const minKeyBytes = 20 // a shorter key could be guessed
	var steps twoSteps
	if err := unmarshal(der, &steps); err != nil {
		return nil, err
	}
	var p pbkdf2Parameters
	if unmarshal(steps.Derivation.Parameters.FullBytes, &p) != nil || p.KeyBytes < minKeyBytes || p.KeyBytes > sha512.BlockSize {
		return nil, errDamaged
	}
	newHash, known := hmacs[steps.Use.Algorithm.String()]
	if !known {
		return nil, unsupported(steps.Use)
	}
	key, err := b.deriveKey(steps.Derivation, password, p.KeyBytes)
	if err != nil {
		return nil, err
	}
	return hmac.New(newHash, key), nil
}
