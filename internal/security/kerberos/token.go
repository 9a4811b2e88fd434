package kerberos

import (
	"bytes"
	"crypto/hmac"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/oiweiwei/gokrb5.fork/v9/iana/keyusage"
)

// decode runs one of the library's parsers. Those may panic on bad bytes, and quote them, keys included, in errors.
func decode(what string, parse func([]byte) error, data []byte) (err error) {
	defer func() {
		if recover() != nil || err != nil {
			err = fmt.Errorf("%s is malformed", what)
		}
	}()
	return parse(data)
}

// A token that sets up a context is | 0x60 | length | Kerberos's object identifier | kind (2) | message |.
const (
	kerberosOID = "\x06\x09\x2a\x86\x48\x86\xf7\x12\x01\x02\x02"
	kindAPReq   = "\x01\x00"
	kindAPRep   = "\x02\x00"
)

func frameToken(kind string, message []byte) ([]byte, error) {
	body := append([]byte(kerberosOID+kind), message...)
	return asn1.Marshal(asn1.RawValue{Class: asn1.ClassApplication, IsCompound: true, Bytes: body})
}

func unframeToken(kind string, token []byte) ([]byte, error) {
	var outer asn1.RawValue
	_, err := asn1.Unmarshal(token, &outer)
	message, found := bytes.CutPrefix(outer.Bytes, []byte(kerberosOID+kind))
	if err != nil || !found || outer.Class != asn1.ClassApplication || outer.Tag != 0 {
		return nil, errors.New("the message is not a Kerberos token")
	}
	return message, nil
}

// In place of a checksum, an authenticator has | 16 (4) | channel bindings (16) | flags (4) |, in little-endian order.
const (
	gssChecksumType  = 0x8003
	gssChecksumBytes = 24
	gssFlagsPosition = 20
	gssMutual        = 0x02
	gssIntegrity     = 0x20
)

// A wrap token (RFC 4121, section 4.2.6.2) is as follows, but that all after the header may be rotated to the right:
//
//	| 05 04 | flags | ff | checksum's length (2) | rotation (2) | sequence number (8) | payload | checksum |
const wrapHeaderBytes = 16

// sender is one end of a context.
type sender struct {
	flags byte
	usage uint32
}

var (
	fromInitiator = sender{0, keyusage.GSSAPI_INITIATOR_SEAL}
	fromAcceptor  = sender{1, keyusage.GSSAPI_ACCEPTOR_SEAL}
)

// noSecurityLayer is what both ends sign: a mask of layers, and a buffer size of three bytes.
const noSecurityLayer = "\x01\x00\x00\x00"

func (s sender) wrap(k key, sequence uint64, payload []byte) ([]byte, error) {
	header := binary.BigEndian.AppendUint64([]byte{5, 4, s.flags, 0xff, 0, 0, 0, 0}, sequence)
	checksum, err := k.cipher.GetChecksumHash(k.KeyValue, slices.Concat(payload, header), s.usage)
	header[5] = byte(len(checksum))
	return slices.Concat(header, payload, checksum), err
}

// checkLayers verifies a wrap token, and that its sender can do without a security layer.
func (s sender) checkLayers(k key, token []byte) error {
	if len(token) < wrapHeaderBytes+len(noSecurityLayer)+k.checksumBytes() {
		return errors.New("the token with the security layers is too short")
	}
	header, body := slices.Clone(token[:wrapHeaderBytes]), token[wrapHeaderBytes:]
	rotation := int(binary.BigEndian.Uint16(header[6:])) % len(body)
	body = slices.Concat(body[rotation:], body[:rotation])
	clear(header[6:8])
	payload := body[:len(body)-k.checksumBytes()]
	expected, err := s.wrap(k, binary.BigEndian.Uint64(header[8:]), payload)
	switch {
	case err != nil:
		return err
	case !hmac.Equal(expected, slices.Concat(header, body)):
		return errors.New("the token with the security layers is not signed with the ticket's key")
	case payload[0]&noSecurityLayer[0] == 0:
		return errors.New("the peer insists on a SASL security layer; use TLS instead")
	}
	return nil
}
