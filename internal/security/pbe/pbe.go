// Package pbe undoes the password-based encryption of keys and key stores, and checks their MACs.
//
// It has the schemes that keytool and openssl write. Most are weak, but they only guard a file that is already on the
// broker's disk. The libraries for PKCS#12 and JKS keep their ciphers private, and put no bound on iterations.
package pbe

import (
	"bytes"
	"crypto/cipher"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"fmt"
	"unicode/utf16"
)

var (
	// ErrWrongPassword is also what damage to the encrypted bytes looks like.
	ErrWrongPassword = errors.New("the password is wrong")

	errDamaged   = errors.New("an encrypted part of it is damaged")
	errTooCostly = errors.New("its passwords are hashed too many times; write it again with fewer iterations")
)

// Budget bounds the work that one file can ask for.
type Budget struct {
	Iterations int // that are left
}

func (b *Budget) spend(iterations int) error {
	if iterations < 1 {
		return errDamaged
	}
	if iterations > b.Iterations {
		return errTooCostly
	}
	b.Iterations -= iterations
	return nil
}

// DecryptKey turns an EncryptedPrivateKeyInfo into a PKCS#8 key.
func (b *Budget) DecryptKey(der []byte, password string) ([]byte, error) {
	var info struct {
		Scheme pkix.AlgorithmIdentifier
		Data   []byte
	}
	if err := unmarshal(der, &info); err != nil {
		return nil, err
	}
	return b.Decrypt(info.Scheme, info.Data, password)
}

// Decrypt returns the ASN.1 sequence that data holds.
func (b *Budget) Decrypt(scheme pkix.AlgorithmIdentifier, data []byte, password string) ([]byte, error) {
	for _, secret := range encodings(password) {
		plain, err := b.decrypt(scheme, data, secret)
		if err != nil {
			return nil, err
		}
		// Wrong padding alone would miss one wrong password in 256, and stream ciphers have none.
		var value asn1.RawValue
		if rest, err := asn1.Unmarshal(plain, &value); err == nil && len(rest) == 0 && value.Tag == asn1.TagSequence {
			return plain, nil
		}
	}
	return nil, ErrWrongPassword
}

// decrypt returns noise or nothing if the password is wrong.
func (b *Budget) decrypt(scheme pkix.AlgorithmIdentifier, data []byte, password secret) ([]byte, error) {
	id := scheme.Algorithm.String()
	switch id {
	case oidPBES2:
		return b.decryptPBES2(scheme.Parameters.FullBytes, data, password)
	case oidJKS:
		return decryptJKS(data, password), nil
	}
	decrypt, known := oldSchemes[id]
	if !known {
		return nil, unsupported(scheme)
	}
	var p parameters
	if err := unmarshal(scheme.Parameters.FullBytes, &p); err != nil {
		return nil, err
	}
	if err := b.spend(p.Iterations); err != nil {
		return nil, err
	}
	return decrypt(p, data, password)
}

// secret is a password in the encodings that the schemes use.
type secret struct {
	text string
	bmp  []byte // UTF-16 with a terminator, for PKCS#12
}

// encodings has two results for the empty password, since programs disagree on whether that has a terminator.
func encodings(password string) []secret {
	all := []secret{{password, UTF16(password + "\x00")}}
	if password == "" {
		all = append(all, secret{})
	}
	return all
}

// UTF16 returns a password as Java's stores hash it.
func UTF16(password string) (wide []byte) {
	for _, unit := range utf16.Encode([]rune(password)) {
		wide = binary.BigEndian.AppendUint16(wide, unit)
	}
	return wide
}

// decryptCBC returns nothing if the padding is wrong.
func decryptCBC(newCipher func(key []byte) (cipher.Block, error), key, iv, data []byte) ([]byte, error) {
	block, err := newCipher(key)
	if err != nil {
		return nil, err
	}
	if size := block.BlockSize(); len(iv) != size || len(data) == 0 || len(data)%size != 0 {
		return nil, errDamaged
	}
	plain := make([]byte, len(data))
	cipher.NewCBCDecrypter(block, iv).CryptBlocks(plain, data)
	last := plain[len(plain)-1:]
	if unpadded, ok := bytes.CutSuffix(plain, bytes.Repeat(last, int(last[0]))); ok {
		return unpadded, nil
	}
	return nil, nil
}

func unmarshal[T any](der []byte, into *T) error {
	if _, err := asn1.Unmarshal(der, into); err != nil {
		return errDamaged
	}
	return nil
}

func unsupported(algorithm pkix.AlgorithmIdentifier) error {
	return fmt.Errorf("it is protected with the unsupported algorithm %.60s; write it again with AES and SHA-256", algorithm.Algorithm)
}
