package kerberos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oiweiwei/gokrb5.fork/v9/iana/errorcode"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/keyusage"
	"github.com/oiweiwei/gokrb5.fork/v9/messages"

	"github.com/millrace-broker/millrace/internal/sched"
)

// silentKDC takes connections and never answers. It returns the lines of a krb5.conf.
func silentKDC(t *testing.T) string {
	t.Helper()
	socket, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { must(t, socket.Close()) })
	return fmt.Sprintf("[realms]\n%s = {\nkdc = %s\n}", realm, socket.Addr())
}

func TestASilentKDCDelaysOnlyUntilTheContextEnds(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	client := credentialsOf(t, silentKDC(t), entry(alice, aes256(3)))
	_, _, err := client.Initiate(ctx, "kafka", "host")
	wantError(t, err, "no KDC of EXAMPLE.TEST answers")
	if attempts := client.tickets.failedAttempts.Load(); attempts != 1 {
		t.Errorf("it made %d attempts", attempts)
	}
}

func TestATicketOutlastsASilentKDCAndAReload(t *testing.T) {
	client := newDraft(t).holding(t, silentKDC(t))
	client.tickets.slot("kafka/host").askAt = time.Time{}
	client, err := Load(client.source, client)
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err = logIn(ctx, client, credentialsOf(t, "", entry(broker, aes256(1))))
	must(t, err)
}

func TestTicketsAreKeptAndRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slot, fetches, failure := new(ticketCache).slot(""), 0, error(nil)
		expect := func(wantFetches int, wantLife time.Duration) {
			t.Helper()
			got, err := slot.get(t.Context(), func(context.Context) (*ticket, error) {
				fetches++
				if failure != nil {
					return nil, failure
				}
				return &ticket{expires: time.Now().Add(time.Hour)}, nil
			})
			var life time.Duration
			if err == nil {
				life = time.Until(got.expires)
			}
			if fetches != wantFetches || life != wantLife {
				t.Fatalf("after %d fetches: a ticket for %v, and %v", fetches, life, err)
			}
		}
		expect(1, time.Hour)
		expect(1, time.Hour)
		time.Sleep(renewalAge)
		expect(2, time.Hour)

		failure = errors.New("down")
		time.Sleep(time.Hour / 2)
		expect(3, time.Hour/2)
		expect(3, time.Hour/2)
		time.Sleep(time.Hour / 2)
		expect(4, 0)
		expect(4, 0)

		failure = nil
		time.Sleep(failurePause)
		expect(5, time.Hour)
	})
}

func TestASlowKDCStillRenewsATicket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slot, old := new(ticketCache).slot(""), &ticket{expires: time.Now().Add(time.Hour)}
		slot.keep(old)
		slow := func(ctx context.Context) (*ticket, error) {
			return &ticket{expires: time.Now().Add(time.Hour)}, sched.Sleep(ctx, 2*maxRenewalWait)
		}
		time.Sleep(renewalAge)
		began := time.Now()
		if got, err := slot.get(t.Context(), slow); got != old || time.Since(began) > maxRenewalWait {
			t.Errorf("after %v: %v, %v", time.Since(began), got, err)
		}
		time.Sleep(2 * maxRenewalWait)
		if got, err := slot.get(t.Context(), slow); got == old || err != nil {
			t.Errorf("the ticket has not been replaced: %v", err)
		}
	})
}

func TestAServerMustProveItself(t *testing.T) {
	d := newDraft(t)
	initiator, _, err := d.holding(t, "").Initiate(t.Context(), "kafka", "host")
	must(t, err)
	earlierOffer, _, err := credentialsOf(t, "", entry(broker, aes256(1))).Accept().Step(d.token(t))
	must(t, err)
	_, err = initiator.Finish(earlierOffer)
	wantError(t, err, "not signed")
}

func TestAReplyMustBeToTheRequest(t *testing.T) {
	k, err := newKey(aes256(3))
	must(t, err)
	asked := messages.KDCReqBody{Nonce: 7, Realm: realm, SName: broker.encoded()}
	for want, part := range map[string]messages.EncKDCRepPart{
		"to another request": {Nonce: 8, Key: aes256(2), SRealm: realm, SName: broker.encoded()},
		"instead":            {Nonce: 7, Key: aes256(2), SRealm: realm, SName: alice.encoded()},
		"only AES":           {Nonce: 7, Key: fixedKey(23, 2), SRealm: realm, SName: broker.encoded()},
	} {
		plain, err := part.Marshal()
		must(t, err)
		sealed, err := k.encrypt(plain, keyusage.AS_REP_ENCPART)
		must(t, err)
		_, err = openReply(messages.KDCRepFields{EncPart: sealed}, asked, keyList{k}, keyusage.AS_REP_ENCPART)
		wantError(t, err, want)
	}
}

func FuzzKDCReply(f *testing.F) {
	k, err := newKey(aes256(3))
	must(f, err)
	demand := messages.NewKRBError(broker.encoded(), realm, errorcode.KDC_ERR_PREAUTH_REQUIRED, "")
	demand.EData = []byte("\x30\x16\x30\x14\xa1\x03\x02\x01\x13\xa2\x0d\x04\x0b\x30\x09\x30\x07\xa0\x05\x02\x03\x01\x00\x12")
	sealed := newDraft(f).sealedTicket(f)
	grant := messages.ASRep{KDCRepFields: messages.KDCRepFields{PVNO: 5, MsgType: 11, Ticket: sealed, EncPart: sealed.EncPart}}
	for _, marshal := range []func() ([]byte, error){demand.Marshal, grant.Marshal} {
		seed, err := marshal()
		must(f, err)
		f.Add(append([]byte{0, 0, byte(len(seed) >> 8), byte(len(seed))}, seed...))
	}
	f.Add([]byte("\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		answer, err := streamRoundTrip(struct {
			io.Reader
			io.Writer
		}{bytes.NewReader(stream), io.Discard}, nil)
		if err != nil {
			return
		}
		if r, ok := errors.AsType[*refusal](refusalIn(answer)); ok {
			_, _ = preauthenticate(keyList{k}, r.data) // either outcome will do
		}
		var reply messages.ASRep
		if decode("the reply", reply.Unmarshal, answer) != nil {
			return
		}
		if _, err := openReply(reply.KDCRepFields, messages.KDCReqBody{}, keyList{k}, keyusage.AS_REP_ENCPART); err == nil {
			t.Error("a reply from someone without the key was taken")
		}
	})
}

func FuzzOffer(f *testing.F) {
	k, err := newKey(aes256(3))
	must(f, err)
	f.Add([]byte("\x05\x04\x01\xff\x00\x0c\x00\x1c" + string(make([]byte, 24))))
	f.Fuzz(func(t *testing.T, offer []byte) {
		if _, err := (&Initiator{key: k}).Finish(offer); err == nil {
			t.Error("an offer from someone without the key was taken")
		}
	})
}
