package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/millrace-broker/millrace/internal/config"
)

// Settings is what a [Validator] or a [Login] is made from. Kafka's own handlers take theirs from the sasl.oauthbearer
// keys, and Strimzi's from the options of the JAAS module.
type Settings struct {
	config.OAuth
	Options Options
	// Handshake secures a connection to the provider, as [Options.TLS] asks. If it fails, it closes conn.
	Handshake func(ctx context.Context, conn net.Conn, host string) (net.Conn, error)
}

const strimziRefreshPeriod = 5 * time.Minute

// usesStrimzi goes by the class of a callback handler or, without one, by whether any of the options is given.
func (s Settings) usesStrimzi(class string, options ...string) bool {
	if class != "" {
		return strings.HasPrefix(class, config.StrimziPackage)
	}
	for _, name := range options {
		if s.Options[name] != "" {
			return true
		}
	}
	return false
}

func (s Settings) validator() (v *Validator, err error) {
	if err := s.Options.check(); err != nil {
		return nil, err
	}
	v = &Validator{refreshPeriod: s.JWKSRefresh, rules: rules{
		issuer: s.Issuer, audiences: s.Audiences, users: []userClaim{{path: []string{s.SubClaim}}},
		clockSkew: s.ClockSkew, needsIAT: true,
	}}
	key, url := config.OAuthJWKSURL.Key(), s.JWKSURL
	anyIssuer, anyAudience := s.AnyIssuer, s.AnyAudience
	if s.usesStrimzi(s.ServerHandler, jwksURI) {
		key, url = jwksURI, s.Options[jwksURI]
		anyIssuer = anyIssuer || !s.Options.flag(checkIssuer, true)
		anyAudience = anyAudience || !s.Options.flag(checkAudience, true)
		if err := s.Options.configure(v); err != nil {
			return nil, err
		}
	}
	switch {
	case url == "":
		return nil, fmt.Errorf("OAUTHBEARER needs the provider's keys, as unsigned tokens are never accepted; set %s", key)
	case v.issuer == "" && !anyIssuer:
		return nil, errUnchecked("issuer", config.OAuthIssuer.Key(), config.OAuthAnyIssuer.Key())
	case len(v.audiences) == 0 && !anyAudience:
		return nil, errUnchecked("audience", config.OAuthAudience.Key(), config.OAuthAnyAudience.Key())
	}
	v.source, err = newEndpoint(key, url, s)
	return v, err
}

func errUnchecked(claim, key, waiver string) error {
	return fmt.Errorf("OAUTHBEARER would accept tokens of any %s; set %s, or %s=true", claim, key, waiver)
}

// configure applies Strimzi's options, and its defaults.
func (o Options) configure(v *Validator) (err error) {
	v.issuer = cmp.Or(o[issuerURI], v.issuer)
	if o.flag(checkAudience, false) {
		if o[clientID] == "" {
			return fmt.Errorf("%s needs %s, which is the audience", checkAudience, clientID)
		}
		v.audiences = []string{o[clientID]}
	}
	v.needsIAT = false
	v.bearerOnly = o.flag(checkTokenType, !o.flag(skipTypeCheck, false))
	v.anyKeyUse = o.flag(ignoreKeyUse, false)
	if v.refreshPeriod, err = o.seconds(refreshSeconds, strimziRefreshPeriod); err != nil {
		return err
	}
	v.users, err = o.userClaims()
	return err
}

func (o Options) userClaims() (users []userClaim, err error) {
	if o[usernameClaim] == "" {
		if o[usernamePrefix]+o[fallbackClaim]+o[fallbackPrefix] != "" {
			return nil, fmt.Errorf("a prefix or a fallback for the user's name needs %s", usernameClaim)
		}
		return []userClaim{{path: []string{"sub"}}}, nil
	}
	for _, option := range []struct{ claim, prefix string }{{usernameClaim, usernamePrefix}, {fallbackClaim, fallbackPrefix}} {
		if o[option.claim] == "" {
			continue
		}
		path, ok := parseClaimPath(strings.TrimSpace(o[option.claim]))
		if !ok {
			return nil, fmt.Errorf("%s must be a claim's name, or a path such as ['user'].['name']", option.claim)
		}
		users = append(users, userClaim{path, o[option.prefix]})
	}
	return users, nil
}

func (s Settings) login() (l *Login, err error) {
	o := s.Options
	if err := o.check(); err != nil {
		return nil, err
	}
	l = &Login{
		credentials: credentials{id: o["clientId"], secret: o["clientSecret"], scope: o["scope"], urlEncode: s.URLEncode},
		extensions:  o.withPrefix("extension_"),
	}
	key, url := config.OAuthTokenURL.Key(), s.TokenURL
	if s.usesStrimzi(s.LoginHandler, tokenURI, accessTokenText, accessTokenFile) {
		key, url = tokenURI, o[tokenURI]
		l.credentials = credentials{id: o[clientID], secret: o[clientSecret], scope: o[scope], audience: o[audience], urlEncode: true}
		l.extensions = o.withPrefix(extensionPrefix)
		switch {
		case o[accessTokenFile] != "":
			l.source = fileEndpoint(o[accessTokenFile])
			return l, nil
		case o[accessTokenText] != "":
			l.given = o[accessTokenText]
			return l, nil
		}
	}
	hasCredentials := l.credentials.id != "" && l.credentials.secret != ""
	switch {
	case url == "" && hasCredentials:
		return nil, errors.New("OAUTHBEARER needs a place to get tokens from; set " + key)
	case url == "":
		return nil, ErrNoCredentials
	}
	if l.source, err = newEndpoint(key, url, s); err != nil {
		return nil, err
	}
	if !hasCredentials && !l.source.isFile() {
		return nil, ErrNoCredentials
	}
	return l, nil
}
