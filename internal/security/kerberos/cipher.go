package kerberos

import (
	"crypto/aes"
	"errors"
	"fmt"
	"sync"

	"github.com/oiweiwei/gokrb5.fork/v9/crypto"
	"github.com/oiweiwei/gokrb5.fork/v9/crypto/common"
	"github.com/oiweiwei/gokrb5.fork/v9/crypto/etype"
	"github.com/oiweiwei/gokrb5.fork/v9/crypto/rfc3961"
	"github.com/oiweiwei/gokrb5.fork/v9/crypto/rfc3962"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/etypeID"
	"github.com/oiweiwei/gokrb5.fork/v9/types"
)

// cipherType is an encryption type with the length of its keys, which the library has wrong for one.
type cipherType struct {
	etype.EType
	keyBytes int
}

var cipherTypes = map[int32]cipherType{
	etypeID.AES128_CTS_HMAC_SHA1_96:    {aesSHA1{crypto.Aes128CtsHmacSha96{}}, 16},
	etypeID.AES256_CTS_HMAC_SHA1_96:    {aesSHA1{crypto.Aes256CtsHmacSha96{}}, 32},
	etypeID.AES128_CTS_HMAC_SHA256_128: {crypto.Aes128CtsHmacSha256128{}, 16},
	etypeID.AES256_CTS_HMAC_SHA384_192: {crypto.Aes256CtsHmacSha384192{}, 32},
}

// preferredTypes is the order in which they are asked for.
var preferredTypes = []int32{
	etypeID.AES256_CTS_HMAC_SHA1_96, etypeID.AES256_CTS_HMAC_SHA384_192,
	etypeID.AES128_CTS_HMAC_SHA1_96, etypeID.AES128_CTS_HMAC_SHA256_128,
}

var errWrongKey = errors.New("it was encrypted with another key, or has been altered")

func errNotAES(id int32) error {
	return fmt.Errorf("its encryption type is %d, and only AES (17 to 20) is accepted", id)
}

// key is an AES key of the right length.
type key struct {
	types.EncryptionKey
	cipher cipherType
}

func newKey(raw types.EncryptionKey) (key, error) {
	cipher, known := cipherTypes[raw.KeyType]
	if !known {
		return key{}, errNotAES(raw.KeyType)
	}
	if len(raw.KeyValue) != cipher.keyBytes {
		return key{}, fmt.Errorf("it has %d bytes, not %d", len(raw.KeyValue), cipher.keyBytes)
	}
	return key{raw, cipher}, nil
}

func (k key) encrypt(plain []byte, usage uint32) (types.EncryptedData, error) {
	_, sealed, err := k.cipher.EncryptMessage(k.KeyValue, plain, usage)
	return types.EncryptedData{EType: k.KeyType, Cipher: sealed}, err
}

func (k key) decrypt(data types.EncryptedData, usage uint32) ([]byte, error) {
	if data.EType != k.KeyType || len(data.Cipher) < aes.BlockSize+k.checksumBytes() {
		return nil, errWrongKey
	}
	plain, err := k.cipher.DecryptMessage(k.KeyValue, data.Cipher, usage)
	if err != nil {
		return nil, errWrongKey
	}
	return plain, nil
}

func (k key) checksumBytes() int { return k.cipher.GetHMACBitLength() / 8 }

// aesSHA1 is the library's cipher with a quicker derivation of keys. The library folds the same few constants anew
// for each message, bit by bit, which would be most of the cost of a login.
type aesSHA1 struct{ etype.EType }

// foldedConstants maps each of the constants, which no peer chooses, to its n-fold.
var foldedConstants sync.Map

// DeriveKey is DK of RFC 3961, section 5.1.
func (aesSHA1) DeriveKey(base, constant []byte) ([]byte, error) {
	block, err := aes.NewCipher(base)
	if err != nil {
		return nil, err
	}
	folded, known := foldedConstants.Load(string(constant))
	if !known {
		folded = rfc3961.Nfold(constant, 8*aes.BlockSize)
		foldedConstants.Store(string(constant), folded)
	}
	input, _ := folded.([]byte)
	derived := make([]byte, len(base))
	for i := 0; i < len(derived); i += aes.BlockSize {
		block.Encrypt(derived[i:], input)
		input = derived[i:]
	}
	return derived, nil
}

// The methods below are the library's, bound to the DeriveKey above.

func (e aesSHA1) EncryptMessage(key, plain []byte, usage uint32) (iv, sealed []byte, err error) {
	return rfc3962.EncryptMessage(key, plain, usage, e)
}

func (e aesSHA1) DecryptMessage(key, sealed []byte, usage uint32) ([]byte, error) {
	return rfc3962.DecryptMessage(key, sealed, usage, e)
}

func (e aesSHA1) VerifyIntegrity(key, sealed, plain []byte, usage uint32) bool {
	return rfc3961.VerifyIntegrity(key, sealed, plain, usage, e)
}

func (e aesSHA1) GetChecksumHash(key, data []byte, usage uint32) ([]byte, error) {
	return common.GetChecksumHash(data, key, usage, e)
}
