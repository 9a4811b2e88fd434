package security

import (
	"bytes"
	"crypto/sha1"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/crypto/cryptobyte"

	"github.com/millrace-broker/millrace/internal/security/pbe"
)

// JKS and JCEKS have one layout:
//
//	file         | magic (4) | version (4) | count (4) | entries | SHA-1 of the password, a fixed phrase and the above |
//	entry        | tag (4) | alias | date (8) | a key, count (4) and certificates; a certificate; or a Java object |
//	certificate  | from version 2: type | content |
var (
	jksMagic   = []byte{0xfe, 0xed, 0xfe, 0xed}
	jceksMagic = []byte{0xce, 0xce, 0xce, 0xce}
	jksPhrase  = []byte("Mighty Aphrodite")

	// sealedKeyEnd ends the serialized object of a secret key, which has no length: it names its cipher twice.
	sealedKeyEnd = bytes.Repeat([]byte("t\x00\x16PBEWithMD5AndTripleDES"), 2)
)

const privateKeyTag, trustedTag, secretKeyTag = 1, 2, 3

var errJKSDamaged = errors.New("it is cut short or damaged")

type jksEntry struct {
	alias        string
	key          []byte // encrypted; nil if there is no private key
	certificates [][]byte
}

func (r *storeReader) parseJKS(data []byte) error {
	entries, rest, ok := splitJKS(data)
	if !ok || len(rest) < sha1.Size {
		return errJKSDamaged
	}
	digest := sha1.Sum(slices.Concat(pbe.UTF16(r.Password), jksPhrase, data[:len(data)-len(rest)]))
	if r.checksIntegrity() && !bytes.HasPrefix(rest, digest[:]) {
		return fmt.Errorf("%w, or the file is damaged", r.wrongPassword())
	}
	for _, entry := range entries {
		if err := r.addJKSEntry(entry); err != nil {
			return fmt.Errorf("entry %.100q: %w", entry.alias, err)
		}
	}
	return nil
}

func (r *storeReader) addJKSEntry(entry jksEntry) error {
	var chain []*x509.Certificate
	for i, der := range entry.certificates {
		c, err := r.certificate(der)
		if err != nil {
			return err
		}
		if c == nil {
			continue
		}
		chain = append(chain, c)
		if i == 0 { // as in Java, a key vouches for its own certificate, and not for its issuers
			r.trusted = append(r.trusted, c)
		}
	}
	if !r.withKeys || entry.key == nil {
		return nil
	}
	if err := r.countKey(); err != nil {
		return err
	}
	key, err := r.decryptKey(entry.key)
	if err != nil {
		return err
	}
	return r.addKey(entry.alias, key, chain)
}

// splitJKS returns the entries of a file, and what follows them.
func splitJKS(in cryptobyte.String) (entries []jksEntry, rest []byte, ok bool) {
	var version, count uint32
	if !in.Skip(len(jksMagic)) || !in.ReadUint32(&version) || !in.ReadUint32(&count) {
		return nil, nil, false
	}
	if version < 1 || version > 2 || count > maxCertificates {
		return nil, nil, false
	}
	entries = make([]jksEntry, count)
	for i := range entries {
		if !entries[i].read(&in, version) {
			return nil, nil, false
		}
	}
	return entries, in, true
}

func (e *jksEntry) read(in *cryptobyte.String, version uint32) bool {
	readBytes := func(out *[]byte) bool {
		var size uint32
		return in.ReadUint32(&size) && in.ReadBytes(out, int(size))
	}
	var tag uint32
	var text cryptobyte.String
	if !in.ReadUint32(&tag) || !in.ReadUint16LengthPrefixed(&text) || !in.Skip(8) {
		return false
	}
	e.alias = string(text)
	count := uint32(1)
	switch tag {
	case secretKeyTag:
		_, rest, found := bytes.Cut(*in, sealedKeyEnd)
		*in = rest
		return found
	case privateKeyTag:
		if !readBytes(&e.key) || !in.ReadUint32(&count) || count > maxCertificates {
			return false
		}
	case trustedTag:
	default:
		return false
	}
	for range count {
		var der []byte
		if version == 2 && !in.ReadUint16LengthPrefixed(&text) || !readBytes(&der) {
			return false
		}
		e.certificates = append(e.certificates, der)
	}
	return true
}
