package kerberos

import (
	"bytes"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oiweiwei/gokrb5.fork/v9/gssapi"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/etypeID"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/flags"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/keyusage"
	"github.com/oiweiwei/gokrb5.fork/v9/messages"
	"github.com/oiweiwei/gokrb5.fork/v9/types"
)

func TestLoginWithEachCipher(t *testing.T) {
	for _, id := range preferredTypes {
		d := newDraft(t)
		d.serviceKey, d.part.Key = fixedKey(id, 1), fixedKey(id, 2)
		name, err := logIn(t.Context(), d.holding(t, ""), credentialsOf(t, "", entry(broker, d.serviceKey)))
		if err != nil || name.String() != "alice@EXAMPLE.TEST" {
			t.Errorf("type %d: got %v, %v", id, name, err)
		}
	}
}

func TestBadTicketsAreRefused(t *testing.T) {
	other, rc4 := Name{[]string{"HTTP", "host"}, realm}, fixedKey(etypeID.RC4_HMAC, 1)
	server := credentialsOf(t, "", entry(broker, aes256(1)), entry(broker, rc4), entry(other, aes256(9)))
	for _, test := range []struct {
		want  string
		spoil func(*draft)
	}{
		{`claims to be from "alice@EXAMPLE.TEST"`, func(d *draft) { d.part.CRealm = "FOREIGN.TEST" }},
		{`claims to be from "admin@EXAMPLE.TEST"`, func(d *draft) { d.proof.CName.NameString = []string{"admin"} }},
		{`the ticket is for "HTTP/host`, func(d *draft) { d.service, d.serviceKey = other, aes256(9) }},
		{"no key in the keytab opens it", func(d *draft) { d.serviceKey = aes256(9) }},
		{"the ticket: its encryption type is 23", func(d *draft) { d.serviceKey = rc4 }},
		{"the session key: its encryption type is 23", func(d *draft) { d.part.Key = rc4 }},
		{"the subkey: its encryption type is 23", func(d *draft) { d.proof.SubKey = rc4 }},
		{"the subkey: it has 16 bytes", func(d *draft) { d.proof.SubKey = types.EncryptionKey{KeyType: 18, KeyValue: rc4.KeyValue} }},
		{"clock is off", func(d *draft) { d.proof.CTime = d.proof.CTime.Add(6 * time.Minute) }},
		{"clock is off", func(d *draft) { d.proof.CTime = d.proof.CTime.Add(-6 * time.Minute) }},
		{"expired", func(d *draft) { d.part.EndTime = d.part.AuthTime.Add(-6 * time.Minute) }},
		{"not valid yet", func(d *draft) { d.part.StartTime = d.part.EndTime }},
		{"not valid yet", func(d *draft) { types.SetFlag(&d.part.Flags, flags.Invalid) }},
		{"not made for GSSAPI", func(d *draft) { d.proof.Cksum.Checksum = []byte{16} }},
		{"is neither", func(d *draft) { d.part.CName.NameString = []string{"kafka/host"} }},
		{"is neither", func(d *draft) { d.part.CName.NameString = nil }},
	} {
		d := newDraft(t)
		test.spoil(d)
		acceptor := server.Accept()
		_, _, err := acceptor.Step(d.token(t))
		wantError(t, err, test.want)
		_, _, err = acceptor.Step(nil)
		wantError(t, err, "the login is over")
	}
	if server.replays.size != 0 {
		t.Errorf("refused logins have left %d entries in the replay cache", server.replays.size)
	}
}

func TestTheNameIsTheTickets(t *testing.T) {
	d := newDraft(t)
	d.part.CRealm = "example.test" // which is another realm than the authenticator's
	name, err := logIn(t.Context(), d.holding(t, ""), credentialsOf(t, "", entry(broker, aes256(1))))
	if err != nil || name.Realm != d.part.CRealm {
		t.Errorf("got %v, %v", name, err)
	}
}

// The client's side here is the library's, and its last token is rotated as Windows does.
func TestMutualLoginWithoutASubkey(t *testing.T) {
	d := newDraft(t)
	d.proof.Cksum = gssChecksum(gssMutual)
	d.proof.CTime = d.proof.CTime.Add(-4 * time.Minute).Truncate(time.Second)
	acceptor := credentialsOf(t, "", entry(broker, aes256(1))).Accept()
	token, _, err := acceptor.Step(d.token(t))
	must(t, err)
	message, err := unframeToken(kindAPRep, token)
	must(t, err)
	var reply messages.APRep
	must(t, reply.Unmarshal(message))
	must(t, reply.DecryptEncPart(d.part.Key))
	if got := reply.DecryptedEncPart; !got.CTime.Equal(d.proof.CTime) || got.Cusec != d.proof.Cusec {
		t.Errorf("the AP-REP has the time %v and %d µs", got.CTime, got.Cusec)
	}

	token, _, err = acceptor.Step(nil)
	must(t, err)
	var offer gssapi.WrapToken
	must(t, offer.Unmarshal(token, true))
	_, err = offer.Verify(d.part.Key, keyusage.GSSAPI_ACCEPTOR_SEAL)
	must(t, err)

	choice, err := gssapi.NewInitiatorWrapToken([]byte(noSecurityLayer+"admin"), d.part.Key)
	must(t, err)
	choice.RRC = choice.EC
	token, err = choice.Marshal()
	must(t, err)
	_, name, err := acceptor.Step(slices.Concat(token[:wrapHeaderBytes], choice.CheckSum, choice.Payload))
	if err != nil || !name.is(alice) {
		t.Errorf("got %v, %v", name, err)
	}
}

func TestTheLastTokenMustBeTheClients(t *testing.T) {
	server := credentialsOf(t, "", entry(broker, aes256(1)))
	sign := func(s sender, fill byte, payload string) []byte {
		k, err := newKey(aes256(fill))
		must(t, err)
		token, err := s.wrap(k, 0, []byte(payload))
		must(t, err)
		return token
	}
	for _, test := range []struct {
		want  string
		token []byte
	}{
		{"too short", nil},
		{"not signed", sign(fromInitiator, 9, noSecurityLayer)},
		{"not signed", sign(fromAcceptor, 2, noSecurityLayer)},
		{"insists on a SASL security layer", sign(fromInitiator, 2, "\x04\x00\x10\x00")},
	} {
		acceptor := server.Accept()
		_, _, err := acceptor.Step(newDraft(t).token(t))
		must(t, err)
		_, name, err := acceptor.Step(test.token)
		wantError(t, err, test.want)
		if name != nil {
			t.Errorf("%v has logged in", name)
		}
	}
}

func TestAReplayIsRefusedAtOnceAndAfterAReload(t *testing.T) {
	source := credentialsOf(t, "", entry(broker, aes256(1))).source
	token := newDraft(t).token(t)
	var accepted atomic.Int32
	var all sync.WaitGroup
	for range 16 {
		server, err := Load(source, nil)
		must(t, err)
		all.Go(func() {
			if _, _, err := server.Accept().Step(token); err == nil {
				accepted.Add(1)
			} else {
				wantError(t, err, errReplay.Error())
			}
		})
	}
	all.Wait()
	if accepted.Load() != 1 {
		t.Errorf("one authenticator was accepted %d times", accepted.Load())
	}
}

func TestARotatedKeytabIsReadAgain(t *testing.T) {
	server := credentialsOf(t, "", entry(broker, aes256(1)))
	try := func(fill byte) error {
		d := newDraft(t)
		d.serviceKey = aes256(fill)
		_, _, err := server.Accept().Step(d.token(t))
		return err
	}
	path := server.source.Keytab
	writeFile(t, path, keytabOf(t, entry(broker, aes256(5))))
	must(t, try(5))
	wantError(t, try(1), "no key in the keytab")

	writeFile(t, path, keytabOf(t, entry(broker, aes256(5)), entry(broker, aes256(6))))
	must(t, try(6))
	must(t, os.Remove(path))
	must(t, try(5))
	wantError(t, try(1), "no such file")
}

func FuzzAcceptor(f *testing.F) {
	server := credentialsOf(f, "", entry(broker, aes256(1)))
	f.Add(newDraft(f).token(f), make([]byte, 32))
	f.Fuzz(func(t *testing.T, first, last []byte) {
		acceptor := server.Accept()
		for _, message := range [][]byte{first, last} {
			if _, name, _ := acceptor.Step(message); name != nil {
				t.Errorf("%v has logged in without the session key", name)
			}
		}
	})
}

// Whoever has a ticket can encrypt any bytes as an authenticator.
func FuzzAuthenticator(f *testing.F) {
	server, d := credentialsOf(f, "", entry(broker, aes256(1))), newDraft(f)
	sessionKey, err := newKey(d.part.Key)
	must(f, err)
	seed, err := d.proof.Marshal()
	must(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, plain []byte) {
		sealed, err := sessionKey.encrypt(plain, keyusage.AP_REQ_AUTHENTICATOR)
		must(t, err)
		acceptor := &Acceptor{own: server, client: alice}
		if _, err := acceptor.answerAuthenticator(&d.part, sealed); err == nil && !bytes.Contains(bytes.ToUpper(plain), []byte("ALICE")) {
			t.Error("an authenticator of another client was accepted")
		}
	})
}

func FuzzKeytab(f *testing.F) {
	secret := types.EncryptionKey{KeyType: etypeID.AES128_CTS_HMAC_SHA1_96, KeyValue: []byte("0123456789abcdef")}
	whole := keytabOf(f, entry(broker, secret))
	f.Add(whole)
	f.Add(whole[:len(whole)-1])
	f.Fuzz(func(t *testing.T, data []byte) {
		keys, err := parseKeytab(data, broker)
		if (err == nil) != (len(keys) > 0) {
			t.Errorf("got %d keys and %v", len(keys), err)
		}
		if bytes.HasPrefix(whole, data) && err != nil && bytes.Contains([]byte(err.Error()), secret.KeyValue) {
			t.Errorf("the key is in %q", err)
		}
	})
}

func BenchmarkAccept(b *testing.B) {
	server, client := credentialsOf(b, "", entry(broker, aes256(1))), newDraft(b).holding(b, "")
	longAgo := time.Now().Add(-time.Hour)
	must(b, os.Chtimes(server.source.Keytab, longAgo, longAgo))
	tokens, choices := make([][]byte, 1000), make([][]byte, 1000)
	for i := range tokens {
		initiator, token, err := client.Initiate(b.Context(), "kafka", "host")
		must(b, err)
		tokens[i] = token
		choices[i], err = fromInitiator.wrap(initiator.key, initiator.sequence, []byte(noSecurityLayer))
		must(b, err)
	}
	b.ReportAllocs()
	for i := 0; b.Loop(); i = (i + 1) % len(tokens) {
		if i == 0 {
			server.replays = &replayCache{limit: maxRemembered}
		}
		acceptor := server.Accept()
		for _, message := range [][]byte{tokens[i], choices[i]} {
			if _, _, err := acceptor.Step(message); err != nil {
				b.Fatal(err)
			}
		}
	}
}
