// Package password encrypts the passwords among a broker's dynamic settings, in
// the format that Kafka keeps in ZooKeeper (KIP-226).
//
// An encrypted password is a list of name:value pairs, separated by commas and
// in any order. It names its own algorithms, so only the secret is needed to
// read it. No error holds a password or a secret.
package password

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	cbc = "AES/CBC/PKCS5Padding"
	gcm = "AES/GCM/NoPadding"

	defaultKeyFactory = "PBKDF2WithHmacSHA512"
	saltBytes         = 256
	gcmNonceBytes     = 12
	gcmTagBits        = 128
	// maxIterations bounds the work that a stored value can ask for.
	maxIterations = 1 << 20
)

// Java ignores the letter case of an algorithm's name.
var hashes = map[string]func() hash.Hash{
	"pbkdf2withhmacsha1": sha1.New, "pbkdf2withhmacsha224": sha256.New224, "pbkdf2withhmacsha256": sha256.New,
	"pbkdf2withhmacsha384": sha512.New384, "pbkdf2withhmacsha512": sha512.New,
}

var errWrongSecret = errors.New("it was encrypted with another secret, or is damaged")

// Scheme says how a password is encrypted, in the terms of Kafka's password.encoder.* settings.
type Scheme struct {
	KeyFactory string // empty for the default
	Cipher     string
	KeyBits    int
	Iterations int
}

// Encrypt returns a password as it is stored. It differs with every call.
func (s Scheme) Encrypt(secret, password string) (string, error) {
	if !utf8.ValidString(password) {
		return "", errors.New("the password is not UTF-8")
	}
	if s.KeyFactory == "" {
		s.KeyFactory = defaultKeyFactory
	}
	e := envelope{Scheme: s, salt: random(saltBytes), length: javaLength(password)}
	block, err := e.block(secret)
	if err != nil {
		return "", err
	}
	if strings.EqualFold(s.Cipher, gcm) {
		aead, err := cipher.NewGCM(block)
		if err != nil {
			return "", err
		}
		e.iv, e.tagBits = random(gcmNonceBytes), gcmTagBits
		e.sealed = aead.Seal(nil, e.iv, []byte(password), nil)
	} else {
		padding := aes.BlockSize - len(password)%aes.BlockSize
		e.iv, e.sealed = random(aes.BlockSize), append([]byte(password), bytes.Repeat([]byte{byte(padding)}, padding)...)
		cipher.NewCBCEncrypter(block, e.iv).CryptBlocks(e.sealed, e.sealed)
	}
	return e.String(), nil
}

// Decrypt undoes [Scheme.Encrypt], whatever the scheme was.
func Decrypt(secret, stored string) (string, error) {
	e, err := parseEnvelope(stored)
	if err != nil {
		return "", err
	}
	block, err := e.block(secret)
	if err != nil {
		return "", err
	}
	open := e.openCBC
	if strings.EqualFold(e.Cipher, gcm) {
		open = e.openGCM
	}
	// CBC has no checksum: the encoding and the length are what give a wrong key away.
	plain, ok := open(block)
	if !ok || !utf8.Valid(plain) || javaLength(string(plain)) != e.length {
		return "", errWrongSecret
	}
	return string(plain), nil
}

func (e *envelope) block(secret string) (cipher.Block, error) {
	newHash := hashes[strings.ToLower(e.KeyFactory)]
	switch {
	case newHash == nil:
		return nil, errors.New("its key factory is none of PBKDF2WithHmacSHA1 to PBKDF2WithHmacSHA512")
	case !strings.EqualFold(e.Cipher, cbc) && !strings.EqualFold(e.Cipher, gcm):
		return nil, fmt.Errorf("its cipher is neither %s nor %s", cbc, gcm)
	case e.KeyBits != 128 && e.KeyBits != 192 && e.KeyBits != 256:
		return nil, fmt.Errorf("AES has no key length of %d bits; use 128, 192 or 256", e.KeyBits)
	case e.Iterations < 1 || e.Iterations > maxIterations:
		return nil, fmt.Errorf("its count of iterations is not from 1 to %d", maxIterations)
	}
	key, err := pbkdf2.Key(newHash, secret, e.salt, e.Iterations, e.KeyBits/8)
	if err != nil {
		return nil, err
	}
	return aes.NewCipher(key)
}

func (e *envelope) openCBC(block cipher.Block) ([]byte, bool) {
	if len(e.iv) != aes.BlockSize || len(e.sealed) == 0 || len(e.sealed)%aes.BlockSize != 0 {
		return nil, false
	}
	plain := make([]byte, len(e.sealed))
	cipher.NewCBCDecrypter(block, e.iv).CryptBlocks(plain, e.sealed)
	padding := plain[len(plain)-1]
	if padding == 0 || padding > aes.BlockSize {
		return nil, false
	}
	return bytes.CutSuffix(plain, bytes.Repeat([]byte{padding}, int(padding)))
}

func (e *envelope) openGCM(block cipher.Block) ([]byte, bool) {
	aead, err := cipher.NewGCMWithTagSize(block, e.tagBits/8)
	if err != nil || len(e.iv) != gcmNonceBytes {
		return nil, false
	}
	plain, err := aead.Open(nil, e.iv, e.sealed, nil)
	return plain, err == nil
}

func javaLength(text string) int { return len(utf16.Encode([]rune(text))) }

func random(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data) // documented never to fail
	return data
}

// envelope is an encrypted password with all that is needed to open it, except the secret.
type envelope struct {
	Scheme
	salt, iv, sealed []byte
	length           int // of the password, in UTF-16 units
	tagBits          int // only with GCM
}

func (e *envelope) String() string {
	encode := base64.StdEncoding.EncodeToString
	text := fmt.Sprintf(
		"encryptedPassword:%s,salt:%s,initializationVector:%s,keyFactoryAlgorithm:%s,cipherAlgorithm:%s,keyLength:%d,iterations:%d,passwordLength:%d",
		encode(e.sealed), encode(e.salt), encode(e.iv), e.KeyFactory, e.Cipher, e.KeyBits, e.Iterations, e.length)
	if e.tagBits != 0 {
		text += ",authenticationTagLength:" + strconv.Itoa(e.tagBits)
	}
	return text
}

func parseEnvelope(text string) (*envelope, error) {
	fields := map[string]string{"keyFactoryAlgorithm": defaultKeyFactory, "authenticationTagLength": "0"}
	for pair := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(pair, ":")
		fields[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	valid := true
	number := func(name string) int {
		n, err := strconv.Atoi(fields[name])
		valid = valid && err == nil
		return n
	}
	data := func(name string) []byte {
		decoded, err := base64.StdEncoding.DecodeString(fields[name])
		valid = valid && err == nil && len(decoded) > 0
		return decoded
	}
	e := &envelope{
		Scheme: Scheme{fields["keyFactoryAlgorithm"], fields["cipherAlgorithm"], number("keyLength"), number("iterations")},
		salt:   data("salt"), iv: data("initializationVector"), sealed: data("encryptedPassword"),
		length: number("passwordLength"), tagBits: number("authenticationTagLength"),
	}
	if !valid {
		return nil, errors.New("it is not in the form of an encrypted password")
	}
	return e, nil
}
