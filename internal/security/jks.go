package security

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"golang.org/x/crypto/cryptobyte"
)

func (s keyStore) readJKS(data []byte, withKey bool) (held contents, err error) {
	if !lengthsFit(data) {
		return held, errors.New("the JKS store is cut short or damaged")
	}
	jks := keystore.New(keystore.WithOrderedAliases())
	// The password only checks the file's integrity, once it is read. Java skips that check without one.
	err = jks.Load(bytes.NewReader(data), []byte(s.Password))
	unchecked := err != nil && s.Password == "" && !withKey && strings.Contains(err.Error(), "invalid digest")
	if err != nil && !unchecked {
		return held, fmt.Errorf("%s.password is wrong, or the file is damaged: %w", s.Setting, err)
	}
	for _, alias := range jks.Aliases() {
		encoded, _ := jks.GetPrivateKeyEntryCertificateChain(alias) // none for a trusted entry
		if entry, err := jks.GetTrustedCertificateEntry(alias); err == nil {
			encoded = []keystore.Certificate{entry.Certificate}
		}
		var chain []*x509.Certificate
		for _, e := range encoded {
			c, err := x509.ParseCertificate(e.Content)
			if err != nil {
				return held, fmt.Errorf("entry %q: %w", alias, err)
			}
			chain = append(chain, c)
		}
		held.trusted = append(held.trusted, chain[:min(1, len(chain))]...)
		if !withKey || held.key != nil || !jks.IsPrivateKeyEntry(alias) {
			continue
		}
		entry, err := jks.GetPrivateKeyEntry(alias, []byte(cmp.Or(s.KeyPassword, s.Password)))
		if err != nil {
			return held, fmt.Errorf("the key %q cannot be decrypted; check ssl.key.password: %w", alias, err)
		}
		if held.key, err = x509.ParsePKCS8PrivateKey(entry.PrivateKey); err != nil {
			return held, fmt.Errorf("entry %q: %w", alias, err)
		}
		held.chain = chain
	}
	return held, nil
}

// lengthsFit walks a JKS file, because the library allocates whatever a length or a count claims:
//
//	file         | magic (4) | version (4) | count (4) | entries | SHA-1 |
//	entry        | tag (4) | alias | date (8) | for a key: key, count (4) | certificates |
//	certificate  | from version 2: type | content |
func lengthsFit(in cryptobyte.String) bool {
	const keyTag = 1
	var version, entries, tag, size uint32
	var text cryptobyte.String
	skipBytes := func() bool { return in.ReadUint32(&size) && in.Skip(int(size)) }
	ok := in.Skip(len(jksMagic)) && in.ReadUint32(&version) && in.ReadUint32(&entries)
	for ; ok && entries > 0; entries-- {
		certificates := uint32(1)
		ok = in.ReadUint32(&tag) && in.ReadUint16LengthPrefixed(&text) && in.Skip(8) &&
			(tag != keyTag || skipBytes() && in.ReadUint32(&certificates))
		for ; ok && certificates > 0; certificates-- {
			ok = (version == 1 || in.ReadUint16LengthPrefixed(&text)) && skipBytes()
		}
	}
	return ok
}
