package kerberos

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jcmturner/gofork/encoding/asn1"
	"github.com/oiweiwei/gokrb5.fork/v9/asn1tools"
	"github.com/oiweiwei/gokrb5.fork/v9/crypto"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/asnAppTag"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/etypeID"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/keyusage"
	"github.com/oiweiwei/gokrb5.fork/v9/keytab"
	"github.com/oiweiwei/gokrb5.fork/v9/messages"
	"github.com/oiweiwei/gokrb5.fork/v9/types"
)

// This file mints keytabs and tickets as a KDC would, with the library's own ciphers.

const realm = "EXAMPLE.TEST"

var (
	alice  = Name{[]string{"alice"}, realm}
	broker = Name{[]string{"kafka", "host"}, realm}
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantError(tb testing.TB, err error, text string) {
	tb.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		tb.Errorf("got %v, want an error with %q", err, text)
	}
}

func writeFile(tb testing.TB, path string, data []byte) string {
	tb.Helper()
	must(tb, os.WriteFile(path, data, 0o600))
	return path
}

func fixedKey(id int32, fill byte) types.EncryptionKey {
	return types.EncryptionKey{KeyType: id, KeyValue: bytes.Repeat([]byte{fill}, max(cipherTypes[id].keyBytes, 16))}
}

func aes256(fill byte) types.EncryptionKey { return fixedKey(etypeID.AES256_CTS_HMAC_SHA1_96, fill) }

func entry(owner Name, k types.EncryptionKey) keytab.Entry {
	principal := keytab.Principal{NumComponents: int16(len(owner.Components)), Realm: owner.Realm, Components: owner.Components}
	return keytab.Entry{Principal: principal, Key: k, KVNO: 1}
}

func keytabOf(tb testing.TB, entries ...keytab.Entry) []byte {
	tb.Helper()
	data, err := (&keytab.Keytab{Version: 2, Entries: entries}).Marshal()
	must(tb, err)
	return data
}

// credentialsOf returns those of the first entry's principal, with a replay cache of their own.
func credentialsOf(tb testing.TB, krb5Conf string, entries ...keytab.Entry) *Credentials {
	tb.Helper()
	dir := tb.TempDir()
	c, err := Load(Source{
		Principal: entries[0].Principal.String(),
		Keytab:    writeFile(tb, filepath.Join(dir, "keytab"), keytabOf(tb, entries...)),
		Profile:   writeFile(tb, filepath.Join(dir, "krb5.conf"), []byte("[libdefaults]\ndns_lookup_kdc=no\n"+krb5Conf)),
	}, nil)
	must(tb, err)
	c.replays = &replayCache{limit: maxRemembered}
	return c
}

// draft is a first message before it is encrypted.
type draft struct {
	service    Name
	serviceKey types.EncryptionKey
	part       messages.EncTicketPart
	proof      types.Authenticator
}

func newDraft(tb testing.TB) *draft {
	tb.Helper()
	now := time.Now().UTC()
	proof, err := types.NewAuthenticator(realm, alice.encoded())
	must(tb, err)
	proof.Cksum = gssChecksum(gssIntegrity)
	return &draft{service: broker, serviceKey: aes256(1), proof: proof, part: messages.EncTicketPart{
		Flags: types.NewKrbFlags(), Key: aes256(2), CRealm: realm, CName: alice.encoded(), AuthTime: now, EndTime: now.Add(time.Hour),
	}}
}

func (d *draft) sealedTicket(tb testing.TB) messages.Ticket {
	tb.Helper()
	plain, err := asn1.Marshal(d.part)
	must(tb, err)
	plain = asn1tools.AddASNAppTag(plain, asnAppTag.EncTicketPart)
	sealed, err := crypto.GetEncryptedData(plain, d.serviceKey, keyusage.KDC_REP_TICKET, 7)
	must(tb, err)
	return messages.Ticket{TktVNO: 5, Realm: d.service.Realm, SName: d.service.encoded(), EncPart: sealed}
}

func (d *draft) token(tb testing.TB) []byte {
	tb.Helper()
	request, err := messages.NewAPReq(d.sealedTicket(tb), d.part.Key, d.proof)
	must(tb, err)
	message, err := request.Marshal()
	must(tb, err)
	token, err := frameToken(kindAPReq, message)
	must(tb, err)
	return token
}

// holding returns alice's credentials, with the draft's ticket in their cache.
func (d *draft) holding(tb testing.TB, krb5Conf string) *Credentials {
	tb.Helper()
	c := credentialsOf(tb, krb5Conf, entry(alice, aes256(3)))
	sessionKey, err := newKey(d.part.Key)
	must(tb, err)
	c.tickets.slot("kafka/host").keep(&ticket{d.sealedTicket(tb), sessionKey, d.part.EndTime})
	return c
}

func logIn(ctx context.Context, client, server *Credentials) (*Name, error) {
	initiator, token, err := client.Initiate(ctx, "kafka", "HOST.:9092")
	if err != nil {
		return nil, err
	}
	acceptor := server.Accept()
	offer, _, err := acceptor.Step(token)
	if err != nil {
		return nil, err
	}
	choice, err := initiator.Finish(offer)
	if err != nil {
		return nil, err
	}
	_, name, err := acceptor.Step(choice)
	return name, err
}
