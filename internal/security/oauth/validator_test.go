package oauth

import (
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/millrace-broker/millrace/internal/security/oauth/oauthtest"
)

type changes = oauthtest.Claims

func encode(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }

func edKey(tb testing.TB, id string) jose.JSONWebKey {
	tb.Helper()
	_, key, err := ed25519.GenerateKey(rand.Reader)
	must(tb, err)
	return jose.JSONWebKey{Key: key, KeyID: id, Algorithm: "EdDSA"}
}

func TestTokensThatAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, stranger := oauthtest.NewUnstarted(t), oauthtest.NewUnstarted(t)
		v, key, now := newValidator(t, kafkaSettings(), p, nil), p.Key(), time.Now().Unix()
		parts := strings.Split(p.Sign("ann"), ".")
		wantUser(t, v, strings.Join(parts, "."), "ann")
		signedBy := func(algorithm string, secret any) string {
			return p.SignWith(jose.JSONWebKey{Key: secret, KeyID: key.KeyID, Algorithm: algorithm}, p.Claims("ann"))
		}
		der, err := x509.MarshalPKIXPublicKey(key.Public().Key)
		must(t, err)
		signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: stranger.Key().Key}, &jose.SignerOptions{EmbedJWK: true})
		must(t, err)
		withOwnKey, err := jwt.Signed(signer).Claims(map[string]any(p.Claims("ann"))).Serialize()
		must(t, err)

		for _, c := range []struct{ token, reason string }{
			{p.Sign("ann", changes{"exp": now - 31}), "expired at"},
			{p.Sign("ann", changes{"nbf": now + 300}), "not valid yet"},
			{p.Sign("ann", changes{"nbf": "now"}), "not valid yet"},
			{p.Sign("ann", changes{"exp": nil}), "no exp"},
			{p.Sign("ann", changes{"exp": strconv.FormatInt(now+60, 10)}), "no exp"},
			{p.Sign("ann", changes{"iat": nil}), "no iat"},
			{p.Sign("ann", changes{"iss": oauthtest.Issuer + "/other"}), "issuer"},
			{p.Sign("ann", changes{"iss": nil, "ISS": oauthtest.Issuer}), "issuer"},
			{p.Sign("ann", changes{"aud": "billing"}), "audience"},
			{p.Sign("ann", changes{"aud": []any{"billing", changes{}}}), "audience"},
			{p.Sign("ann", changes{"aud": nil}), "audience"},
			{p.Sign(" "), "names no user"},
			{p.Sign("", changes{"sub": 7}), "names no user"},

			{encode(`{"alg":"none"}`) + "." + parts[1] + ".", `algorithm is "none"`},
			{encode(`{"alg":"None"}`) + "." + parts[1] + "." + parts[2], `algorithm is "None"`},
			{parts[0] + "." + parts[1] + ".", "signature is not"},
			{parts[0] + "." + parts[1], "no signed JWT"},
			{parts[0] + "." + strings.Split(p.Sign("admin"), ".")[1] + "." + parts[2], "signature is not"},
			{signedBy("HS256", der), `algorithm is "HS256"`},
			{signedBy("HS256", pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})), `algorithm is "HS256"`},
			{signedBy("RS256", stranger.Key().Key), "signature is not"},
			{signedBy("PS256", key.Key), "signature is not"}, // the key is published for RS256
			{stranger.Sign("ann"), "none of the provider's keys"},
			{withOwnKey, "none of the provider's keys"},
		} {
			wantRefused(t, v, c.token, c.reason)
		}
	})
}

func TestTokensThatAreAccepted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := oauthtest.NewUnstarted(t)
		v, now := newValidator(t, kafkaSettings(), p, nil), time.Now().Unix()
		for _, c := range []changes{{"exp": now - 29}, {"nbf": now + 29}, {"aud": []string{"a", oauthtest.Audience}}, {"exp": 1e300}} {
			wantUser(t, v, p.Sign("ann", c), "ann")
		}
		ec, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		must(t, err)
		for _, key := range []jose.JSONWebKey{
			{Key: p.Key().Key, KeyID: "pss", Algorithm: "PS384"}, {Key: ec, KeyID: "ec", Algorithm: "ES256"},
			edKey(t, "ed"), edKey(t, "ed"), edKey(t, ""), // a new key under an old id, and one without any
		} {
			p.RotateTo(key)
			wantUser(t, v, p.Sign("ann"), "ann")
		}
	})
}

func TestAFloodOfUnknownKeysNeitherHoldsUpRotationNorBurdensTheProvider(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := oauthtest.NewUnstarted(t)
		slow := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			p.ServeHTTP(w, r)
			time.Sleep(300 * time.Millisecond) // so that a rotation can fall into a fetch
		})
		v, began := newValidator(t, kafkaSettings(), slow, nil), time.Now()
		var flood sync.WaitGroup
		for i := range 40 {
			forged := p.SignWith(edKey(t, strconv.Itoa(i)), p.Claims("eve"))
			flood.Go(func() {
				for time.Since(began) < 10*time.Second {
					impatient, cancel := context.WithTimeout(t.Context(), time.Duration(i+1)*50*time.Millisecond)
					if _, err := v.Validate(impatient, forged); err == nil {
						t.Error("a forged token is accepted")
					}
					cancel()
				}
			})
		}
		for i := range 3 {
			time.Sleep(1100 * time.Millisecond)
			p.RotateTo(edKey(t, "new "+strconv.Itoa(i)))
			wantUser(t, v, p.Sign("ann"), "ann")
		}
		flood.Wait()
		time.Sleep(2 * minPause) // for the last fetch
		if fetches, _ := p.Requests(); fetches > int(time.Since(began)/minPause) {
			t.Errorf("%d fetches in %v", fetches, time.Since(began))
		}
	})
}

// refreshFor calls refresh every second, as a broker does, and counts the failures.
func refreshFor(tb testing.TB, d time.Duration, refresh func(context.Context) error) (failures int) {
	tb.Helper()
	for range d / time.Second {
		if refresh(tb.Context()) != nil {
			failures++
		}
		time.Sleep(time.Second)
		synctest.Wait()
	}
	return failures
}

func TestKeysOutlastTheirProvider(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := oauthtest.NewUnstarted(t)
		p.SetLifetime(24 * time.Hour)
		v, old := newValidator(t, kafkaSettings(), p, nil), p.Sign("ann")
		p.Down(true)
		if _, err := v.Validate(t.Context(), old); !errors.Is(err, ErrNoKeys) {
			t.Errorf("without keys: %v", err)
		}
		p.Down(false)
		wantUser(t, v, old, "ann")

		p.Down(true)
		if failures := refreshFor(t, time.Hour+100*time.Second, v.Refresh); failures < 10 || failures > 15 {
			t.Errorf("%d fetches have failed in 100 seconds", failures)
		}
		v = newValidator(t, kafkaSettings(), p, v) // as at a change of settings
		wantUser(t, v, old, "ann")
		p.RotateTo(edKey(t, "new"))
		p.Retire()
		wantRefused(t, v, p.Sign("ann"), "cannot be fetched: get the keys from http://127.0.0.1/jwks: status 503")

		p.Down(false)
		refreshFor(t, 2*maxPause, v.Refresh)
		wantRefused(t, v, old, "none of the provider's keys")
		wantUser(t, v, p.Sign("ann"), "ann")
	})
}

func TestAProviderThatHangsDelaysNoKnownKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := oauthtest.NewUnstarted(t)
		v := newValidator(t, kafkaSettings(), p, nil)
		wantUser(t, v, p.Sign("ann"), "ann")
		v = newValidator(t, kafkaSettings(), hanging, v)
		time.Sleep(time.Hour)
		began := time.Now()
		must(t, v.Refresh(t.Context()))
		wantUser(t, v, p.Sign("ann"), "ann")
		if waited := time.Since(began); waited > 0 {
			t.Errorf("a login has waited for %v", waited)
		}
		wantRefused(t, v, p.SignWith(edKey(t, "new"), p.Claims("ann")), "cannot be fetched")
	})
}

func TestWhatAProviderMayNotAnswer(t *testing.T) {
	for want, answer := range map[string]http.HandlerFunc{
		"status 302":          func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/elsewhere", http.StatusFound) },
		"larger than 1 MiB":   func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 2*maxBodyBytes)) },
		"no JSON Web Key Set": func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<html>")) },
		"it has no key":       func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(`{"keys":[]}`)) },
	} {
		_, err := newValidator(t, kafkaSettings(), answer, nil).Probe(t.Context())
		wantError(t, err, want)
	}
}

func TestKeysThatCannotBeUsedDoNotSpoilTheSet(t *testing.T) {
	weak, err := rsa.GenerateKey(rand.Reader, 1024)
	must(t, err)
	p, forEncryption := oauthtest.NewUnstarted(t), edKey(t, "enc")
	forEncryption.Use = "enc"
	data, err := json.Marshal(map[string][]any{"keys": {
		7, changes{"kty": "future"}, jose.JSONWebKey{Key: []byte("secret")}, jose.JSONWebKey{Key: &weak.PublicKey}, forEncryption, p.Key(),
	}})
	must(t, err)
	path := filepath.Join(t.TempDir(), "keys.json")
	must(t, os.WriteFile(path, data, 0o600))
	s := kafkaSettings()
	s.JWKSURL = "file://" + path
	v, err := NewValidator(s, nil)
	must(t, err)
	if n, err := v.Probe(t.Context()); n != 1 {
		t.Errorf("got %d keys, %v", n, err)
	}
	wantUser(t, v, p.Sign("ann"), "ann")
}

func FuzzToken(f *testing.F) {
	p := oauthtest.NewUnstarted(f)
	keys, err := parseKeySet(p.JWKS(), false)
	must(f, err)
	content, err := json.Marshal(p.Claims("ann"))
	must(f, err)
	f.Add(`{"alg":"RS256","kid":"`+p.Key().KeyID+`"}`, string(content), "signature")
	f.Add(`{"alg":"ES256","crit":["b64"],"b64":false,"jwk":{"kty":"EC"},"x5c":["AA=="]}`, `{"aud":[{}],"exp":1e99}`, "")
	v := newValidator(f, strimziSettings(usernameClaim+"=['a'].['b']"), p, nil)
	f.Fuzz(func(t *testing.T, header, content, signature string) {
		for _, text := range []string{header, encode(header) + "." + encode(content) + "." + encode(signature)} {
			token, claims, err := parseToken(text)
			if err != nil {
				continue
			}
			if grant, err := v.check(claims, time.Now()); err == nil && grant.User == "" {
				t.Error("a token for nobody is accepted")
			}
			if keys.verifies(token) {
				t.Error("a token is accepted that the provider has not signed")
			}
		}
	})
}

func FuzzKeySet(f *testing.F) {
	p := oauthtest.NewUnstarted(f)
	p.RotateTo(edKey(f, "ed"))
	f.Add(p.JWKS())
	f.Add([]byte(`{"keys":[{"kty":"EC","crv":"P-256","x":"AA","y":"AA"},{"kty":"oct","k":"AA"}]}`))
	key := edKey(f, "")
	token, _, err := parseToken(p.SignWith(key, p.Claims("ann")))
	must(f, err)
	f.Fuzz(func(t *testing.T, data []byte) {
		keys, _ := parseKeySet(data, true)
		for _, key := range keys {
			if !key.IsPublic() {
				t.Errorf("a key of type %T is kept", key.Key)
			}
		}
		if keys.verifies(token) {
			t.Error("a token of another key is accepted")
		}
	})
}

func FuzzMessage(f *testing.F) {
	f.Add("n,,\x01auth=Bearer a.b.c\x01\x01")
	f.Add("n,a=a=2Cb,\x01host=h\x01auth=bearer  t\x01key=value\x01\x01")
	f.Fuzz(func(t *testing.T, message string) {
		token, _, err := ParseMessage(message)
		if err == nil && (token == "" || strings.Contains(token, separator) || !strings.Contains(message, token+separator)) {
			t.Errorf("%q holds the token %q", message, token)
		}
	})
}
