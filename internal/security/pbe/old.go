package pbe

import (
	"bytes"
	"crypto/cipher"
	"crypto/des"
	"crypto/md5"
	"crypto/rc4"
	"crypto/sha1"
	"crypto/subtle"
	"hash"
	"slices"
)

const oidJKS = "1.3.6.1.4.1.42.2.17.1.1"

// parameters are those of every scheme before PBES2.
type parameters struct {
	Salt       []byte
	Iterations int
}

type oldScheme func(p parameters, data []byte, password secret) ([]byte, error)

var oldSchemes = map[string]oldScheme{
	"1.2.840.113549.1.12.1.1": pkcs12RC4(16),
	"1.2.840.113549.1.12.1.2": pkcs12RC4(5),
	"1.2.840.113549.1.12.1.3": pkcs12CBC(des.NewTripleDESCipher, 24),
	"1.2.840.113549.1.12.1.5": pkcs12CBC(newRC2, 16),
	"1.2.840.113549.1.12.1.6": pkcs12CBC(newRC2, 5),
	"1.2.840.113549.1.5.3":    decryptMD5DES,
	"1.3.6.1.4.1.42.2.19.1":   decryptJCEKS,
}

// What PKCS#12 derives from a password.
const forKey, forIV, forMAC = 1, 2, 3

func pkcs12CBC(newCipher func([]byte) (cipher.Block, error), keyBytes int) oldScheme {
	return func(p parameters, data []byte, password secret) ([]byte, error) {
		key := p.derive(sha1.New(), password, forKey, keyBytes)
		iv := p.derive(sha1.New(), password, forIV, des.BlockSize)
		return decryptCBC(newCipher, key, iv, data)
	}
}

func pkcs12RC4(keyBytes int) oldScheme {
	return func(p parameters, data []byte, password secret) ([]byte, error) {
		stream, err := rc4.NewCipher(p.derive(sha1.New(), password, forKey, keyBytes))
		if err != nil {
			return nil, err
		}
		plain := make([]byte, len(data))
		stream.XORKeyStream(plain, data)
		return plain, nil
	}
}

// derive is RFC 7292, appendix B.2.
func (p parameters) derive(h hash.Hash, password secret, purpose byte, size int) (derived []byte) {
	width := h.BlockSize()
	fill := func(pattern []byte) []byte {
		filled := make([]byte, (len(pattern)+width-1)/width*width)
		for i := range filled {
			filled[i] = pattern[i%len(pattern)]
		}
		return filled
	}
	input := slices.Concat(fill(p.Salt), fill(password.bmp))
	for len(derived) < size {
		digest := p.iterate(h, slices.Concat(fill([]byte{purpose}), input), nil)
		derived = append(derived, digest...)
		step := fill(digest)
		for part := range slices.Chunk(input, width) {
			carry := 1
			for i := width - 1; i >= 0; i-- {
				carry += int(part[i]) + int(step[i])
				part[i] = byte(carry)
				carry >>= 8
			}
		}
	}
	return derived[:size]
}

// iterate hashes seed again and again, each time followed by suffix.
func (p parameters) iterate(h hash.Hash, seed, suffix []byte) []byte {
	digest := slices.Clone(seed)
	for range p.Iterations {
		h.Reset()
		h.Write(digest)
		h.Write(suffix)
		digest = h.Sum(digest[:0])
	}
	return digest
}

// decryptMD5DES is PBES1 of RFC 8018, long the default of openssl pkcs8.
func decryptMD5DES(p parameters, data []byte, password secret) ([]byte, error) {
	derived := p.iterate(md5.New(), append([]byte(password.text), p.Salt...), nil)
	return decryptCBC(des.NewCipher, derived[:8], derived[8:], data)
}

// decryptJCEKS is Java's PBEWithMD5AndTripleDES, in which each half of the salt gives 16 bytes of the key and IV.
func decryptJCEKS(p parameters, data []byte, password secret) ([]byte, error) {
	if len(p.Salt) != 8 {
		return nil, errDamaged
	}
	first, second := slices.Clone(p.Salt[:4]), p.Salt[4:]
	if bytes.Equal(first, second) {
		slices.Reverse(first)
	}
	text := []byte(password.text)
	derived := append(p.iterate(md5.New(), first, text), p.iterate(md5.New(), second, text)...)
	return decryptCBC(des.NewTripleDESCipher, derived[:24], derived[24:], data)
}

// decryptJKS opens | salt | key, masked with a chain of SHA-1 digests | SHA-1 of the password and the key |.
func decryptJKS(data []byte, password secret) []byte {
	if len(data) < 2*sha1.Size {
		return nil
	}
	wide := UTF16(password.text)
	end := len(data) - sha1.Size
	mask, plain := [sha1.Size]byte(data), slices.Clone(data[sha1.Size:end])
	for part := range slices.Chunk(plain, sha1.Size) {
		mask = sha1.Sum(slices.Concat(wide, mask[:]))
		subtle.XORBytes(part, part, mask[:])
	}
	if sha1.Sum(slices.Concat(wide, plain)) != [sha1.Size]byte(data[end:]) {
		return nil
	}
	return plain
}
