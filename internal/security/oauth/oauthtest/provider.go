// Package oauthtest is an identity provider for tests. It listens on loopback, publishes its keys, and issues tokens
// for client credentials.
package oauthtest

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// What a provider's tokens say, and the secret of each of its clients. A client's id becomes the subject.
const (
	Issuer       = "https://issuer.test"
	Audience     = "kafka"
	ClientSecret = "the-client-secret"
)

// Claims is the content of a token.
type Claims map[string]any

// Provider is safe for concurrent use. It is an [http.Handler] too, for tests that need TLS or no socket.
type Provider struct {
	// JWKSURL has the public keys, and TokenURL issues tokens.
	JWKSURL, TokenURL string

	tb testing.TB

	mu            sync.Mutex        // guards the rest
	keys          []jose.JSONWebKey // the last one signs
	lifetime      time.Duration
	down          bool
	keyRequests   int
	tokenRequests int
}

// New starts a provider with one RSA key, whose tokens hold for an hour. It stops when the test ends.
func New(tb testing.TB) *Provider {
	tb.Helper()
	p := NewUnstarted(tb)
	server := httptest.NewServer(p)
	tb.Cleanup(server.Close)
	p.JWKSURL, p.TokenURL = server.URL+"/jwks", server.URL+"/token"
	return p
}

// NewUnstarted returns a provider that does not listen, and has no URLs.
func NewUnstarted(tb testing.TB) *Provider {
	tb.Helper()
	p := &Provider{tb: tb, lifetime: time.Hour}
	p.Rotate()
	return p
}

// Settings returns what makes a broker accept this provider's tokens.
func (p *Provider) Settings() []string {
	return []string{
		"sasl.oauthbearer.jwks.endpoint.url=" + p.JWKSURL, "sasl.oauthbearer.token.endpoint.url=" + p.TokenURL,
		"sasl.oauthbearer.expected.issuer=" + Issuer, "sasl.oauthbearer.expected.audience=" + Audience,
	}
}

// JAAS returns the sasl.jaas.config of a client.
func JAAS(clientID string) string {
	return `org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required clientId="` + clientID +
		`" clientSecret="` + ClientSecret + `";`
}

// Rotate publishes a new key beside the others, and signs with it from now on.
func (p *Provider) Rotate() {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	p.check(err)
	p.RotateTo(jose.JSONWebKey{Key: key, KeyID: rand.Text(), Algorithm: string(jose.RS256), Use: "sig"})
}

// RotateTo is Rotate with a given private key, which must name its algorithm.
func (p *Provider) RotateTo(key jose.JSONWebKey) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.keys = append(p.keys, key)
}

// Retire withdraws every key but the one that signs.
func (p *Provider) Retire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.keys = slices.Clone(p.keys[len(p.keys)-1:])
}

// Key returns the private key that signs.
func (p *Provider) Key() jose.JSONWebKey {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.keys[len(p.keys)-1]
}

// Down says whether every request fails with status 503.
func (p *Provider) Down(down bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down = down
}

// SetLifetime says how long new tokens hold. Their times are whole seconds.
func (p *Provider) SetLifetime(lifetime time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lifetime = lifetime
}

// Requests returns how often the keys and a token have been asked for, with or without success.
func (p *Provider) Requests() (keys, tokens int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.keyRequests, p.tokenRequests
}

// Claims returns those of a valid token, with changes. A change to nil removes a claim.
func (p *Provider) Claims(subject string, changes ...Claims) Claims {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	claims := Claims{
		"sub": subject, "iss": Issuer, "aud": Audience, "typ": "Bearer", "jti": rand.Text(),
		"iat": now.Unix(), "exp": now.Add(p.lifetime).Unix(),
	}
	for _, change := range changes {
		maps.Copy(claims, change)
	}
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	return claims
}

// Sign returns a token with [Provider.Claims].
func (p *Provider) Sign(subject string, changes ...Claims) string {
	return p.SignWith(p.Key(), p.Claims(subject, changes...))
}

// SignWith returns a token that is signed with any key, by the algorithm that the key names.
func (p *Provider) SignWith(key jose.JSONWebKey, claims Claims) string {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(key.Algorithm), Key: key}, nil)
	p.check(err)
	token, err := jwt.Signed(signer).Claims(map[string]any(claims)).Serialize()
	p.check(err)
	return token
}

// JWKS returns the public keys.
func (p *Provider) JWKS() []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	var set jose.JSONWebKeySet
	for _, key := range p.keys {
		set.Keys = append(set.Keys, key.Public())
	}
	data, err := json.Marshal(set)
	p.check(err)
	return data
}

// ServeHTTP answers a POST with a token, and anything else with the keys.
func (p *Provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch down := p.count(r); {
	case down:
		w.WriteHeader(http.StatusServiceUnavailable)
	case r.Method == http.MethodPost:
		p.issue(w, r)
	default:
		_, _ = w.Write(p.JWKS()) // the client may have gone
	}
}

func (p *Provider) count(r *http.Request) (down bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.Method == http.MethodPost {
		p.tokenRequests++
	} else {
		p.keyRequests++
	}
	return p.down
}

func (p *Provider) issue(w http.ResponseWriter, r *http.Request) {
	id, secret, inHeader := r.BasicAuth()
	if !inHeader {
		id, secret = r.PostFormValue("client_id"), r.PostFormValue("client_secret")
	}
	reply := map[string]any{"error": "invalid_client"}
	if secret == ClientSecret && r.PostFormValue("grant_type") == "client_credentials" {
		claims := p.Claims(id)
		lifetime := claims["exp"].(int64) - claims["iat"].(int64)
		reply = map[string]any{"access_token": p.SignWith(p.Key(), claims), "token_type": "Bearer", "expires_in": lifetime}
	} else {
		w.WriteHeader(http.StatusUnauthorized)
	}
	_ = json.NewEncoder(w).Encode(reply) // the client may have gone
}

// check is for what cannot fail unless a test misuses the provider.
func (p *Provider) check(err error) {
	if err != nil {
		p.tb.Errorf("identity provider: %v", err)
	}
}
