package security

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-broker/millrace/internal/security/pbe"
)

// The kinds of part, bag and attribute in RFC 7292.
const (
	oidData          = "1.2.840.113549.1.7.1"
	oidEncryptedData = "1.2.840.113549.1.7.6"

	oidKeyBag          = "1.2.840.113549.1.12.10.1.1"
	oidEncryptedKeyBag = "1.2.840.113549.1.12.10.1.2"
	oidCertificateBag  = "1.2.840.113549.1.12.10.1.3"

	oidFriendlyName = "1.2.840.113549.1.9.20"
	oidLocalKeyID   = "1.2.840.113549.1.9.21"
	oidJavaTrusts   = "2.16.840.1.113894.746875.1.1"
)

// typedValue is a ContentInfo or a CertBag.
type typedValue struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue `asn1:"explicit,tag:0"`
}

type encryptedData struct {
	Version int
	Content struct {
		Type   asn1.ObjectIdentifier
		Scheme pkix.AlgorithmIdentifier
		Data   []byte `asn1:"tag:0"`
	}
}

type safeBag struct {
	Type       asn1.ObjectIdentifier
	Value      asn1.RawValue `asn1:"explicit,tag:0"`
	Attributes []struct {
		Type   asn1.ObjectIdentifier
		Values asn1.RawValue
	} `asn1:"optional,set"`
}

// attribute returns the encoded values of an attribute, or nil.
func (b safeBag) attribute(id string) []byte {
	for _, a := range b.Attributes {
		if a.Type.String() == id {
			return a.Values.Bytes
		}
	}
	return nil
}

func (b safeBag) alias() (alias string) {
	_, _ = asn1.Unmarshal(b.attribute(oidFriendlyName), &alias) // a bag need not have one
	return alias
}

// label ties a key to its certificate.
func (b safeBag) label() []byte {
	if id := b.attribute(oidLocalKeyID); id != nil {
		return id
	}
	return b.attribute(oidFriendlyName)
}

// labelledCertificate is a certificate with the label of its bag.
type labelledCertificate struct {
	*x509.Certificate
	label []byte
}

func (r *storeReader) parsePKCS12(data []byte) error {
	bags, err := r.pkcs12Bags(data)
	if err != nil {
		return err
	}
	var keys []safeBag
	var certificates []labelledCertificate
	for _, bag := range bags {
		switch bag.Type.String() {
		case oidKeyBag, oidEncryptedKeyBag:
			keys = append(keys, bag)
		case oidCertificateBag:
			c, err := r.pkcs12Certificate(bag)
			if err != nil {
				return err
			}
			if c != nil {
				certificates = append(certificates, labelledCertificate{c, bag.label()})
			}
		}
	}
	for _, bag := range keys {
		if err := r.addPKCS12Key(bag, certificates); err != nil {
			return err
		}
	}
	if !r.withKeys && len(r.trusted) == 0 && len(certificates) > 0 {
		return errors.New("none of its certificates is marked as trusted; import them with keytool -importcert, or give them as PEM")
	}
	return nil
}

func (r *storeReader) pkcs12Certificate(bag safeBag) (*x509.Certificate, error) {
	var wrapped typedValue
	if err := unmarshalPKCS12(bag.Value.Bytes, &wrapped); err != nil {
		return nil, err
	}
	var der []byte
	if err := unmarshalPKCS12(wrapped.Value.Bytes, &der); err != nil {
		return nil, err
	}
	c, err := r.certificate(der)
	if c != nil && bag.attribute(oidJavaTrusts) != nil {
		r.trusted = append(r.trusted, c)
	}
	return c, err
}

func (r *storeReader) addPKCS12Key(bag safeBag, certificates []labelledCertificate) (err error) {
	if err := r.countKey(); err != nil {
		return err
	}
	label := bag.label()
	var labelled, others []*x509.Certificate
	for _, c := range certificates {
		if label != nil && bytes.Equal(c.label, label) {
			labelled = append(labelled, c.Certificate)
		} else {
			others = append(others, c.Certificate)
		}
	}
	candidates := slices.Concat(labelled, others)
	der := bag.Value.Bytes
	if bag.Type.String() == oidEncryptedKeyBag {
		der, err = r.decryptKey(der)
	}
	if r.withKeys {
		if err != nil {
			return err
		}
		return r.addKey(bag.alias(), der, candidates)
	}
	// As in Java, a key vouches for its own certificate, and not for its issuers. A trust store has no password for
	// its keys, so the label must do for a key that stays shut.
	if key, err := parseKey(der); err != nil {
		r.trusted = append(r.trusted, labelled[:min(1, len(labelled))]...)
	} else if own := certificateOf(key, candidates); own != nil {
		r.trusted = append(r.trusted, own)
	}
	return nil
}

// pkcs12Bags checks the MAC, if there is one, and returns the bags of all parts.
func (r *storeReader) pkcs12Bags(data []byte) (all []safeBag, err error) {
	var file struct {
		Version int
		Content typedValue
		MAC     asn1.RawValue `asn1:"optional"`
	}
	if err := unmarshalPKCS12(data, &file); err != nil {
		if _, notCertificate := x509.ParseCertificate(data); notCertificate == nil {
			return nil, errors.New("it is a certificate in DER; convert it to PEM with openssl x509 -inform der")
		}
		return nil, err
	}
	var content []byte
	if err := unmarshalPKCS12(file.Content.Value.Bytes, &content); err != nil {
		return nil, err
	}
	if file.MAC.FullBytes != nil && r.checksIntegrity() {
		if err := r.budget.CheckMAC(file.MAC.FullBytes, content, r.Password); err != nil {
			return nil, r.explain(err)
		}
	}
	var parts []typedValue
	if err := unmarshalPKCS12(content, &parts); err != nil {
		return nil, err
	}
	for _, part := range parts {
		bags, err := r.bagsOfPart(part)
		if err != nil {
			return nil, r.explain(err)
		}
		all = append(all, bags...)
	}
	return all, nil
}

func (r *storeReader) bagsOfPart(part typedValue) (bags []safeBag, err error) {
	var plain []byte
	switch part.Type.String() {
	case oidData:
		err = unmarshalPKCS12(part.Value.Bytes, &plain)
	case oidEncryptedData:
		var encrypted encryptedData
		if err = unmarshalPKCS12(part.Value.Bytes, &encrypted); err == nil {
			plain, err = r.budget.Decrypt(encrypted.Content.Scheme, encrypted.Content.Data, r.Password)
		}
	default:
		err = errors.New("it is protected with a public key, not a password")
	}
	if err == nil {
		err = unmarshalPKCS12(plain, &bags)
	}
	return bags, err
}

func (r *storeReader) explain(err error) error {
	switch {
	case !errors.Is(err, pbe.ErrWrongPassword):
		return err
	case r.Password == "":
		return fmt.Errorf("it needs a password; set %s.password", r.Setting)
	}
	return r.wrongPassword()
}

func unmarshalPKCS12[T any](der []byte, into *T) error {
	if _, err := asn1.Unmarshal(der, into); err != nil {
		return errors.New("it is damaged, or not PKCS#12 in DER; if Java reads it, copy it with keytool -importkeystore")
	}
	return nil
}
