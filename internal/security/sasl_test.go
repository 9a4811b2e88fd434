package security

import (
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// anyName gives every user the same credential.
type anyName Credential

func (c anyName) User(SCRAM, string) (Credential, bool) { return Credential(c), true }

func (anyName) Token(SCRAM, string) (Credential, Identity, bool) {
	return Credential{}, Identity{}, false
}

func TestASCRAMProofCannotBeUsedAgain(t *testing.T) {
	credential, err := SHA256.FromPassword("pencil", MinIterations)
	must(t, err)
	client, first, err := scram.Auth{User: "user", Pass: "pencil"}.AsSha256Mechanism().Authenticate(t.Context(), "")
	must(t, err)
	var proof []byte
	for _, fresh := range []bool{true, false} {
		server := &scramServer{mechanism: SHA256, accounts: anyName(credential)}
		challenge, _, err := server.Step(t.Context(), first)
		must(t, err)
		if fresh {
			_, proof, err = client.Challenge(challenge)
			must(t, err)
		}
		if _, identity, err := server.Step(t.Context(), proof); (identity != nil) != fresh {
			t.Errorf("fresh is %t, and the server says %v, %v", fresh, identity, err)
		}
	}
}

// The example of RFC 2831, section 4.
func TestDigestMD5(t *testing.T) {
	challenge := digestDirectives([]byte(`realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",qop="auth",algorithm=md5-sess,charset=utf-8`))
	response, verify, err := (&DigestLogin{"chris", "secret"}).respond(challenge, "OA6MHXh6VqTrRk", "imap/elwood.innosoft.com")
	must(t, err)
	if got := digestDirectives(response)["response"]; got != "d388dad90d4bbd760a152321f2143af7" {
		t.Errorf("the response is %s", response)
	}
	must(t, verify([]byte("rspauth=ea40f60335c427b5527b84dbabcdfffd")))
	wantError(t, verify(nil), "does not prove")
	_, _, err = new(DigestLogin).Respond(nil)
	wantError(t, err, "does not offer")
}

func FuzzLoginMessages(f *testing.F) {
	credential, err := SHA256.FromPassword("a password that fuzzing cannot find", MinIterations)
	must(f, err)
	f.Add("n,a=u,n=u,r=abc,tokenauth=false", "c=biws,r=abc,p=AAAA")
	f.Add("\x00user\x00guess", "")
	f.Fuzz(func(t *testing.T, first, second string) {
		users := plainServer{{plainModule, map[string]string{"user_user": credential.Encode()}}}
		server := &scramServer{mechanism: SHA256, accounts: anyName(credential)}
		for _, exchange := range []Exchange{users, server} {
			for _, message := range []string{first, second} {
				if server.nonce != "" {
					message = strings.ReplaceAll(message, "r=abc", "r="+server.nonce)
				}
				if _, identity, _ := exchange.Step(t.Context(), []byte(message)); identity != nil {
					t.Errorf("%v got in without a password", identity)
				}
			}
		}
	})
}

func FuzzDigestChallenge(f *testing.F) {
	f.Add([]byte(`realm="a\"b",nonce="x",algorithm=md5-sess`))
	f.Fuzz(func(t *testing.T, challenge []byte) {
		response, _, err := (&DigestLogin{"user", "password"}).Respond(challenge)
		if sent := digestDirectives(response); err == nil && (sent["username"] != "user" || sent["nonce"] != digestDirectives(challenge)["nonce"]) {
			t.Errorf("%q is answered with %q", challenge, response)
		}
	})
}

func FuzzDecodeCredential(f *testing.F) {
	f.Add("salt=c2FsdA==,stored_key=YQ==,server_key=Yg==,iterations=4096")
	f.Fuzz(func(t *testing.T, text string) {
		credential, err := DecodeCredential(text)
		if err != nil {
			return
		}
		if again, err := DecodeCredential(credential.Encode()); !reflect.DeepEqual(again, credential) {
			t.Errorf("%+v came back as %+v, %v", credential, again, err)
		}
	})
}
