package kerberos

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"net"
	"strings"

	"github.com/oiweiwei/gokrb5.fork/v9/iana"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/errorcode"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/keyusage"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/msgtype"
	"github.com/oiweiwei/gokrb5.fork/v9/messages"
	"github.com/oiweiwei/gokrb5.fork/v9/types"
)

// Initiator is the client's side of one login. It asks for no AP-REP: the server proves itself by signing its offer
// with a key that is new in each login.
type Initiator struct {
	key      key
	sequence uint64
}

// Initiate begins a login to the principal service/host, and returns the first message. It may ask the KDC.
// A port behind the host is ignored.
func (c *Credentials) Initiate(ctx context.Context, service, host string) (*Initiator, []byte, error) {
	if bare, _, err := net.SplitHostPort(host); err == nil {
		host = bare
	}
	host = principalHost(host)
	t, err := c.tickets.slot(service+"/"+host).get(ctx, func(ctx context.Context) (*ticket, error) {
		return c.ticketForHost(ctx, service, host)
	})
	if err != nil {
		return nil, nil, fmt.Errorf("get a Kerberos ticket as %s for %s/%s: %w", c.name, service, host, err)
	}
	proof, err := types.NewAuthenticator(c.name.Realm, c.name.encoded())
	if err != nil {
		return nil, nil, err
	}
	subkey := t.key
	subkey.KeyValue = make([]byte, subkey.cipher.keyBytes)
	rand.Read(subkey.KeyValue)
	proof.SubKey, proof.Cksum = subkey.EncryptionKey, gssChecksum(gssIntegrity)
	token, err := t.present(proof)
	return &Initiator{subkey, uint64(proof.SeqNumber)}, token, err
}

// Finish checks the server's answer, and returns the last message.
func (i *Initiator) Finish(offer []byte) ([]byte, error) {
	if err := fromAcceptor.checkLayers(i.key, offer); err != nil {
		return nil, err
	}
	return fromInitiator.wrap(i.key, i.sequence, []byte(noSecurityLayer))
}

func gssChecksum(flags uint32) types.Checksum {
	const bindingsBytes = 16
	checksum := make([]byte, gssChecksumBytes)
	checksum[0] = bindingsBytes
	binary.LittleEndian.PutUint32(checksum[gssFlagsPosition:], flags)
	return types.Checksum{CksumType: gssChecksumType, Checksum: checksum}
}

// present returns the token with the ticket and an authenticator.
func (t *ticket) present(proof types.Authenticator) ([]byte, error) {
	message, err := t.request(proof, keyusage.AP_REQ_AUTHENTICATOR)
	if err != nil {
		return nil, err
	}
	return frameToken(kindAPReq, message)
}

// request returns an AP-REQ.
func (t *ticket) request(proof types.Authenticator, usage uint32) ([]byte, error) {
	plain, err := proof.Marshal()
	if err != nil {
		return nil, err
	}
	request := messages.APReq{PVNO: iana.PVNO, MsgType: msgtype.KRB_AP_REQ, APOptions: types.NewKrbFlags(), Ticket: t.sealed}
	if request.EncryptedAuthenticator, err = t.key.encrypt(plain, usage); err != nil {
		return nil, err
	}
	return request.Marshal()
}

// ticketForHost tries the host as it is written. Only if the KDC knows no such service does it try the name that the
// host's address has, as Java would for an address, a short name or an alias of ZooKeeper.
func (c *Credentials) ticketForHost(ctx context.Context, service, host string) (*ticket, error) {
	ticketFor := func(host string) (*ticket, error) {
		return c.serviceTicket(ctx, Name{[]string{service, host}, cmp.Or(c.profile.realmOf(host), c.name.Realm)})
	}
	t, err := ticketFor(host)
	mayResolve := net.ParseIP(host) != nil || c.profile.allows("dns_canonicalize_hostname")
	if !isRefusal(err, errorcode.KDC_ERR_S_PRINCIPAL_UNKNOWN) || !mayResolve {
		return t, err
	}
	if canonical := canonicalHost(ctx, host); canonical != host {
		return ticketFor(canonical)
	}
	return nil, err
}

// canonicalHost returns host itself if the look-ups fail.
func canonicalHost(ctx context.Context, host string) string {
	addresses, err := net.DefaultResolver.LookupHost(ctx, host)
	if err != nil || len(addresses) == 0 {
		return host
	}
	names, err := net.DefaultResolver.LookupAddr(ctx, addresses[0])
	if err != nil || len(names) == 0 {
		return host
	}
	return principalHost(names[0])
}

func principalHost(host string) string { return strings.ToLower(strings.TrimSuffix(host, ".")) }
