package oauth

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/security/oauth/oauthtest"
)

func TestStrimzisRules(t *testing.T) {
	p := oauthtest.NewUnstarted(t)
	validator := func(options ...string) *Validator { return newValidator(t, strimziSettings(options...), p, nil) }
	v := validator()
	wantUser(t, v, p.Sign("ann", changes{"iat": nil, "typ": nil, "token_type": "Bearer"}), "ann")
	wantRefused(t, v, p.Sign("ann", changes{"typ": "ID"}), "typ claim")
	wantRefused(t, v, p.Sign("ann", changes{"aud": "other"}), "audience")
	wantRefused(t, v, p.Sign("ann", changes{"iss": "other"}), "issuer")

	v = validator(checkTokenType+"=false", checkAudience+"=false", checkIssuer+"=FALSE", issuerURI+"=")
	wantUser(t, v, p.Sign("ann", changes{"typ": nil, "aud": nil, "iss": nil}), "ann")

	v = validator(usernameClaim+"=['user.info'].[name]", usernamePrefix+"=u-", fallbackClaim+"=client.id", fallbackPrefix+"=c-")
	wantUser(t, v, p.Sign("1", changes{"user.info": changes{"name": "ann"}, "client.id": "app"}), "u-ann")
	wantUser(t, v, p.Sign("1", changes{"user.info": "ann", "client.id": "app"}), "c-app")
	wantRefused(t, v, p.Sign("1"), "names no user")
}

func TestOptionsThatAreRefused(t *testing.T) {
	for option, want := range map[string]string{
		"oauth.introspection.endpoint.uri=https://hunter2": "oauth.introspection.endpoint.uri",
		"oauth.custom.claim.check=@.role == 'hunter2'":     "oauth.custom.claim.check",
		"oauth.refresh.token=hunter2":                      "oauth.refresh.token",

		issuerURI + "=":                        "any issuer",
		checkAudience + "=":                    "any audience",
		checkAudience + "=yes":                 "true or false",
		clientID + "=":                         "which is the audience",
		usernameClaim + "=['a'][?(@.b)]":       "a claim's name",
		fallbackClaim + "=client_id":           "needs oauth.username.claim",
		refreshSeconds + "=0":                  "positive",
		jwksURI + "=":                          "unsigned tokens are never accepted",
		jwksURI + "=http://provider.test/keys": "plain HTTP",
		jwksURI + "=https://a:hunter2@b.test":  "must not hold a user",
		jwksURI + "=ftp://hunter2":             "no https, http or file URL",
		jwksURI + "=https://%hunter2":          "no https, http or file URL",
	} {
		_, err := NewValidator(strimziSettings(option), nil)
		wantError(t, err, want)
	}
	if _, err := NewLogin(strimziSettings(clientSecret+"="), nil); !errors.Is(err, ErrNoCredentials) {
		t.Errorf("without a secret: %v", err)
	}
}

func FuzzClaimPath(f *testing.F) {
	f.Add(`['a.b'].["c"][d]`)
	f.Fuzz(func(t *testing.T, text string) {
		path, ok := parseClaimPath(text)
		if ok && (len(path) == 0 || slices.ContainsFunc(path, func(name string) bool { return !strings.Contains(text, name) })) {
			t.Errorf("%q is read as %q", text, path)
		}
	})
}
