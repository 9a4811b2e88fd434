package oauth

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/json"
)

// latestSeconds is in the year 2200. Later times are cut to it, so that no duration overflows, here or in a client.
const latestSeconds = 7_258_118_400

// claims is the content of a token.
type claims map[string]any

// parseToken reads a JWT without checking its signature. Its errors are its own, as a library's might quote the token.
func parseToken(text string) (*jose.JSONWebSignature, claims, error) {
	token, err := jose.ParseSignedCompact(text, algorithms)
	if wrong, ok := errors.AsType[*jose.ErrUnexpectedSignatureAlgorithm](err); ok {
		return nil, nil, fmt.Errorf("the token's algorithm is %.20q, and only signatures by a private key count", wrong.Got)
	}
	var c claims
	if err != nil || json.Unmarshal(token.UnsafePayloadWithoutVerification(), &c) != nil {
		return nil, nil, errors.New("the token is no signed JWT")
	}
	return token, c, nil
}

func (c claims) time(name string) (t time.Time, ok bool) {
	seconds, ok := c[name].(float64)
	return time.UnixMilli(int64(1000 * max(0, min(seconds, latestSeconds)))), ok
}

// text returns the string at a path through nested claims, or "".
func (c claims) text(path ...string) string {
	var value any = map[string]any(c)
	for _, name := range path {
		object, _ := value.(map[string]any)
		value = object[name]
	}
	text, _ := value.(string)
	return text
}

func (c claims) isFor(audience string) bool {
	list, _ := c["aud"].([]any)
	return c.text("aud") == audience || slices.Contains(list, any(audience))
}

// userClaim is where a token names its user, and what is put before that name.
type userClaim struct {
	path   []string
	prefix string
}

var pathStep = regexp.MustCompile(`^\[(?:'([^']+)'|"([^"]+)"|([A-Za-z_][\w-]*))\]\.?`)

// parseClaimPath reads a name or, as Strimzi writes nested claims, ['outer'].['inner'].
func parseClaimPath(text string) (path []string, ok bool) {
	if !strings.HasPrefix(text, "[") {
		return []string{text}, true
	}
	for text != "" {
		step := pathStep.FindStringSubmatch(text)
		if step == nil {
			return nil, false
		}
		path = append(path, step[1]+step[2]+step[3])
		text = text[len(step[0]):]
	}
	return path, true
}

// rules is what a token's claims must meet.
type rules struct {
	issuer     string      // empty if waived
	audiences  []string    // empty if waived
	users      []userClaim // the first that the token has counts
	clockSkew  time.Duration
	needsIAT   bool
	bearerOnly bool // keeps out the ID and refresh tokens of providers that mark them
}

func (r *rules) check(c claims, now time.Time) (Grant, error) {
	expiry, expires := c.time("exp")
	notBefore, validNBF := c.time("nbf")
	_, hasIAT := c.time("iat")
	switch {
	case !expires:
		return Grant{}, errors.New("the token has no exp claim")
	case r.needsIAT && !hasIAT:
		return Grant{}, errors.New("the token has no iat claim")
	case !now.Before(expiry.Add(r.clockSkew)):
		return Grant{}, errExpired(expiry)
	case c["nbf"] != nil && (!validNBF || now.Add(r.clockSkew).Before(notBefore)):
		return Grant{}, errors.New("the token is not valid yet")
	case r.issuer != "" && c.text("iss") != r.issuer:
		return Grant{}, fmt.Errorf("the token's issuer is %.100q, not %q", c.text("iss"), r.issuer)
	case len(r.audiences) > 0 && !slices.ContainsFunc(r.audiences, c.isFor):
		return Grant{}, fmt.Errorf("the token's audience is none of %q", r.audiences)
	case r.bearerOnly && c.tokenType() != "Bearer":
		return Grant{}, errors.New(`the token's typ claim is not "Bearer"; see oauth.check.access.token.type`)
	}
	for _, claim := range r.users {
		if name := c.text(claim.path...); strings.TrimSpace(name) != "" {
			return Grant{User: claim.prefix + name, Expiry: expiry}, nil
		}
	}
	return Grant{}, fmt.Errorf("the token names no user in its claim %q", strings.Join(r.users[0].path, "."))
}

func (c claims) tokenType() string {
	if c["typ"] != nil {
		return c.text("typ")
	}
	return c.text("token_type")
}

func errExpired(at time.Time) error {
	return fmt.Errorf("the token expired at %s", at.UTC().Format(time.RFC3339))
}
