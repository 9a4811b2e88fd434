package oauth

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security/oauth/oauthtest"
)

// inMemory answers requests without a socket, so that tests can run on synctest's clock.
type inMemory struct{ http.Handler }

func (m inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	m.ServeHTTP(w, r)
	return w.Result(), r.Context().Err()
}

// kafkaSettings have URLs that are never dialled; see [inMemory].
func kafkaSettings() Settings {
	return Settings{
		OAuth: config.OAuth{
			JWKSURL: "http://127.0.0.1/jwks?key=hunter2", TokenURL: "http://127.0.0.1/token", JWKSRefresh: time.Hour,
			Issuer: oauthtest.Issuer, Audiences: []string{"other", oauthtest.Audience}, SubClaim: "sub", ClockSkew: 30 * time.Second,
		},
		Options: Options{"clientId": "ann", "clientSecret": oauthtest.ClientSecret, "unsecuredLoginStringClaim_sub": "filler"},
	}
}

// strimziSettings takes further options as name=value.
func strimziSettings(further ...string) Settings {
	options := Options{
		jwksURI: "http://127.0.0.1/jwks", tokenURI: "http://127.0.0.1/token", issuerURI: oauthtest.Issuer,
		checkAudience: "true", clientID: oauthtest.Audience, clientSecret: oauthtest.ClientSecret,
	}
	for _, option := range further {
		name, value, _ := strings.Cut(option, "=")
		options[name] = value
	}
	return Settings{Options: options}
}

func newValidator(tb testing.TB, s Settings, provider http.Handler, previous *Validator) *Validator {
	tb.Helper()
	v, err := NewValidator(s, previous)
	must(tb, err)
	v.source.client.Transport = inMemory{provider}
	return v
}

func newLogin(tb testing.TB, s Settings, provider http.Handler, previous *Login) *Login {
	tb.Helper()
	l, err := NewLogin(s, previous)
	must(tb, err)
	l.source.client.Transport = inMemory{provider}
	return l
}

// hanging never answers.
var hanging = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// wantError also makes sure that err holds no secret, and no part of a JWT.
func wantError(tb testing.TB, err error, part string) {
	tb.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		tb.Errorf("got %v, want an error with %q", err, part)
		return
	}
	for _, secret := range []string{"hunter2", oauthtest.ClientSecret, "eyJ"} {
		if strings.Contains(err.Error(), secret) {
			tb.Errorf("%q holds a secret", err)
		}
	}
}

func wantUser(tb testing.TB, v *Validator, token, user string) {
	tb.Helper()
	if grant, err := v.Validate(tb.Context(), token); err != nil || grant.User != user {
		tb.Errorf("got %+v, %v; want the user %q", grant, err, user)
	}
}

func wantRefused(tb testing.TB, v *Validator, token, reason string) {
	tb.Helper()
	_, err := v.Validate(tb.Context(), token)
	wantError(tb, err, reason)
}
