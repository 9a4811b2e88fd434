package oauth

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	bearer "github.com/twmb/franz-go/pkg/sasl/oauth"
)

// Mechanism is the name in SASL.
const Mechanism = "OAUTHBEARER"

const (
	// renewalPercent of its life into a token, the next is fetched.
	renewalPercent = 80
	// assumedLifetime is that of a token of which neither it nor its provider tells the expiry.
	assumedLifetime = time.Minute
)

// ErrNoCredentials says that the settings do not tell how to get a token.
var ErrNoCredentials = errors.New("no client credentials")

// accessToken is a token that has been fetched.
type accessToken struct {
	text            string
	renewAt, expiry time.Time
}

func (t *accessToken) valid() bool { return time.Now().Before(t.expiry) }
func (t *accessToken) fresh() bool { return time.Now().Before(t.renewAt) }

// credentials is what a token is asked for with.
type credentials struct {
	id, secret      string
	scope, audience string
	urlEncode       bool // id and secret, as RFC 6749 asks and not every provider expects
}

// Login is a [sasl.Mechanism] that logs in with a token.
type Login struct {
	given       string    // a token from the settings, or else
	source      *endpoint // where they come from
	credentials credentials
	extensions  map[string]string
	tokens      cache[accessToken]
}

// NewLogin returns a login that starts with the token of previous, if that is not nil and asks for the same.
func NewLogin(s Settings, previous *Login) (*Login, error) {
	l, err := s.login()
	if err != nil {
		return nil, err
	}
	l.tokens.fetch = l.fetchToken
	if previous != nil && l.asksAs(previous) {
		l.tokens.inherit(&previous.tokens)
	}
	return l, nil
}

// asksAs leaves out the secret, so that a new one does not cost a valid token while the provider is down.
func (l *Login) asksAs(other *Login) bool {
	own := l.credentials
	own.secret = other.credentials.secret
	return l.source != nil && other.source != nil && l.source.url == other.source.url && own == other.credentials
}

// Name implements [sasl.Mechanism].
func (*Login) Name() string { return Mechanism }

// Authenticate implements [sasl.Mechanism].
func (l *Login) Authenticate(ctx context.Context, host string) (sasl.Session, []byte, error) {
	token, err := l.token(ctx)
	if err != nil {
		return nil, nil, err
	}
	_, message, err := bearer.Auth{Token: token.text, Extensions: l.extensions}.AsMechanism().Authenticate(ctx, host)
	// Its key may have been withdrawn, and then no broker would take it for the rest of its life.
	return &session{onRefusal: func() { l.tokens.makeDue(token) }}, message, err
}

// session acknowledges a refusal, which the library's does not, so that the broker goes on to send its error code.
type session struct {
	onRefusal func()
	refused   bool
}

func (s *session) Challenge(reply []byte) (done bool, message []byte, err error) {
	switch {
	case s.refused:
		return false, nil, errors.New("the broker has refused the token")
	case len(reply) == 0:
		return true, nil, nil
	}
	s.refused = true
	s.onRefusal()
	return false, []byte(separator), nil
}

func (l *Login) token(ctx context.Context) (*accessToken, error) {
	held, failing := l.tokens.peek()
	if held != nil && held.valid() && !held.fresh() {
		if failing {
			l.tokens.startIfDue(context.WithoutCancel(ctx))
		} else {
			brief, cancel := context.WithTimeout(ctx, optionalWait)
			defer cancel()
			_, _ = l.tokens.await(brief, (*accessToken).fresh) // failing that, the one that is held will do
		}
	}
	token, err := l.tokens.await(ctx, (*accessToken).valid)
	if token == nil && err == nil {
		err = errors.New("the token expired as soon as it was issued")
	}
	return token, err
}

// Refresh starts to fetch a token if that is due. It returns the failure of an earlier fetch, once.
func (l *Login) Refresh(ctx context.Context) error { return l.tokens.refresh(ctx) }

// Probe fetches a token, and returns what v makes of it.
func (l *Login) Probe(ctx context.Context, v *Validator) (Grant, error) {
	token, _, err := l.fetchToken(ctx)
	if err != nil {
		return Grant{}, err
	}
	return v.Validate(ctx, token.text)
}

func (l *Login) fetchToken(ctx context.Context) (token *accessToken, renewAt time.Time, err error) {
	var (
		text     = l.given
		lifetime = assumedLifetime
		from     = "the JAAS module"
	)
	if l.source != nil {
		from = l.source.String()
		text, lifetime, err = l.request(ctx)
	}
	if err == nil {
		token, err = newAccessToken(text, lifetime)
	}
	if err != nil {
		return nil, time.Time{}, fmt.Errorf("get a token from %s: %w", from, err)
	}
	return token, token.renewAt, nil
}

// newAccessToken goes by the token's own expiry, as brokers do. lifetime is for one that is no JWT.
func newAccessToken(text string, lifetime time.Duration) (*accessToken, error) {
	if text == "" || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("it is empty, or has characters that no token has")
	}
	now := time.Now().Round(0) // by the wall clock, as exp is: the clock may be corrected while the token is held
	if _, claims, err := parseToken(text); err == nil {
		if expiry, ok := claims.time("exp"); ok {
			lifetime = expiry.Sub(now)
		}
	}
	if lifetime <= 0 {
		return nil, errExpired(now.Add(lifetime))
	}
	return &accessToken{text: text, renewAt: now.Add(lifetime / 100 * renewalPercent), expiry: now.Add(lifetime)}, nil
}

func (l *Login) request(ctx context.Context) (token string, lifetime time.Duration, err error) {
	if l.source.isFile() {
		data, err := l.source.get(ctx)
		return strings.TrimSpace(string(data)), assumedLifetime, err
	}
	reply, err := l.source.send(ctx, http.MethodPost, l.credentials.header(), strings.NewReader(l.credentials.form()))
	if err != nil {
		return "", 0, err
	}
	return parseTokenReply(reply)
}

func (c credentials) header() http.Header {
	id, secret := c.id, c.secret
	if c.urlEncode {
		id, secret = url.QueryEscape(id), url.QueryEscape(secret)
	}
	return http.Header{
		"Authorization": {"Basic " + base64.StdEncoding.EncodeToString([]byte(id+":"+secret))},
		"Content-Type":  {"application/x-www-form-urlencoded"},
	}
}

func (c credentials) form() string {
	form := url.Values{"grant_type": {"client_credentials"}}
	if c.scope != "" {
		form.Set("scope", c.scope)
	}
	if c.audience != "" {
		form.Set("audience", c.audience)
	}
	return form.Encode()
}

func parseTokenReply(reply []byte) (token string, lifetime time.Duration, err error) {
	var issued struct {
		Token   string      `json:"access_token"`
		Seconds json.Number `json:"expires_in"` // which some providers put in quotation marks
	}
	if json.Unmarshal(reply, &issued) != nil || issued.Token == "" {
		return "", 0, errors.New("the reply has no access_token")
	}
	if seconds, err := issued.Seconds.Int64(); err == nil && seconds > 0 {
		return issued.Token, time.Duration(min(seconds, latestSeconds)) * time.Second, nil
	}
	return issued.Token, assumedLifetime, nil
}
