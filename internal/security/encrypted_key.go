package security

import (
	"bytes"
	"crypto"
	"crypto/cipher"
	"crypto/des"
	"crypto/sha1"
	"crypto/x509"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"unicode/utf16"

	"github.com/youmark/pkcs8"
)

// tripleDESKey is a PKCS#8 key as "openssl pkcs8 -v1 PBE-SHA1-3DES" encrypts it. Kafka's
// users have such keys because Java long read no newer kind, and the library reads only that.
type tripleDESKey struct {
	Scheme struct {
		ID         asn1.ObjectIdentifier
		Parameters struct {
			Salt       []byte
			Iterations int
		}
	}
	Data []byte
}

var tripleDESScheme = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 1, 3}

const maxKeyIterations = 10_000_000 // a few seconds

func decryptKey(encrypted []byte, password string) (key crypto.PrivateKey, err error) {
	if password == "" {
		return nil, errors.New("the key is encrypted; set ssl.key.password")
	}
	var old tripleDESKey
	if _, notOld := asn1.Unmarshal(encrypted, &old); notOld == nil && old.Scheme.ID.Equal(tripleDESScheme) {
		key, err = old.decrypt(password)
	} else {
		key, err = pkcs8.ParsePKCS8PrivateKey(encrypted, []byte(password))
	}
	if err != nil {
		return nil, fmt.Errorf("check ssl.key.password, and that the key is encrypted with PBES2 or PBE-SHA1-3DES: %w", err)
	}
	return key, nil
}

func (k tripleDESKey) decrypt(password string) (crypto.PrivateKey, error) {
	const forKey, forIV, keyBytes = 1, 2, 24
	if len(k.Data)%des.BlockSize != 0 || k.Scheme.Parameters.Iterations > maxKeyIterations {
		return nil, errors.New("it is damaged")
	}
	block, err := des.NewTripleDESCipher(k.derive(password, forKey, keyBytes))
	if err != nil {
		return nil, err
	}
	plain := make([]byte, len(k.Data))
	cipher.NewCBCDecrypter(block, k.derive(password, forIV, des.BlockSize)).CryptBlocks(plain, k.Data)
	return x509.ParsePKCS8PrivateKey(plain) // which ignores the padding behind the key
}

// derive is RFC 7292, appendix B.2.
func (k tripleDESKey) derive(password string, purpose byte, size int) (derived []byte) {
	const width = sha1.BlockSize
	fill := func(pattern []byte) []byte { return bytes.Repeat(pattern, width)[:(len(pattern)+width-1)/width*width] }
	var wide []byte
	for _, unit := range utf16.Encode([]rune(password + "\x00")) {
		wide = binary.BigEndian.AppendUint16(wide, unit)
	}
	input := slices.Concat(fill(k.Scheme.Parameters.Salt), fill(wide))
	for len(derived) < size {
		digest := sha1.Sum(slices.Concat(fill([]byte{purpose}), input))
		for range k.Scheme.Parameters.Iterations - 1 {
			digest = sha1.Sum(digest[:])
		}
		derived = append(derived, digest[:]...)
		step := new(big.Int).SetBytes(fill(digest[:]))
		step.Add(step, big.NewInt(1))
		for part := range slices.Chunk(input, width) {
			sum := new(big.Int).SetBytes(part)
			copy(part, sum.Add(sum, step).FillBytes(make([]byte, width+1))[1:])
		}
	}
	return derived[:size]
}
