package security

import (
	"encoding/asn1"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

// rfc2253Keywords are the only attribute types that Java prints by name.
var rfc2253Keywords = map[string]string{
	"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
	"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC",
}

var textTags = []int{
	asn1.TagUTF8String, asn1.TagPrintableString, asn1.TagT61String, asn1.TagIA5String, asn1.TagGeneralString, asn1.TagBMPString,
}

type attribute struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// The suffix tells package asn1 that this is a set.
type relativeNameSET []attribute

// distinguishedName prints a certificate's raw subject as Java's X500Principal.getName does, because ACLs hold that text.
func distinguishedName(subject []byte) (string, error) {
	var names []relativeNameSET
	if _, err := asn1.Unmarshal(subject, &names); err != nil {
		return "", fmt.Errorf("read a certificate's subject: %w", err)
	}
	var parts []string
	for _, name := range slices.Backward(names) {
		attributes := make([]string, len(name))
		for i, a := range name {
			attributes[i] = a.String()
		}
		parts = append(parts, strings.Join(attributes, "+"))
	}
	return strings.Join(parts, ","), nil
}

func (a attribute) String() string {
	keyword, known := rfc2253Keywords[a.Type.String()]
	if !known {
		keyword = a.Type.String()
	}
	if !known || a.Value.Class != asn1.ClassUniversal || !slices.Contains(textTags, a.Value.Tag) {
		return keyword + "=#" + hex.EncodeToString(a.Value.FullBytes)
	}
	const blanks = " \r"
	text := string(a.Value.Bytes)
	from, to := len(text)-len(strings.TrimLeft(text, blanks)), len(strings.TrimRight(text, blanks))
	out := []byte(keyword + "=")
	for i, r := range text {
		switch {
		case r == 0:
			out = append(out, `\00`...)
			continue
		case i < from || i >= to || strings.ContainsRune(`,=+<>#;"\`, r):
			out = append(out, '\\')
		}
		out = append(out, string(r)...)
	}
	return string(out)
}
