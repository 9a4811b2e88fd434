package security

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-broker/millrace/internal/security/oauth"
)

const (
	oauthModule = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
	// tokenRequestBytes leaves room for a token that lists many groups.
	tokenRequestBytes = 64 << 10

	errNoClientCredentials noLoginError = "a clientId and a clientSecret, or Strimzi's oauth.client.id and oauth.client.secret"
)

// ErrUndecided is the error of a login that is neither right nor wrong as yet, because a server cannot be reached.
var ErrUndecided = oauth.ErrNoKeys

func oauthSettings(s mechanismSettings) (oauth.Settings, error) {
	options := oauthOptions(s.modules)
	if s.staticModules != nil {
		static, err := s.staticModules()
		if err == nil {
			err = options.CheckStored(oauthOptions(static))
		}
		if err != nil {
			return oauth.Settings{}, err
		}
	}
	options = options.Under(s.OAuth.Environment)
	client, err := NewClientTLS(options.TLS())
	if err != nil {
		return oauth.Settings{}, fmt.Errorf("the JAAS module for OAUTHBEARER: %w", err)
	}
	return oauth.Settings{OAuth: s.OAuth, Options: options, Handshake: client.Handshake}, nil
}

func oauthOptions(modules []loginModule) oauth.Options {
	if i := slices.IndexFunc(modules, func(m loginModule) bool { return m.class == oauthModule }); i >= 0 {
		return modules[i].options
	}
	return nil
}

// oauthAcceptor takes the tokens of one identity provider.
type oauthAcceptor struct{ *oauth.Validator }

func loadOAuthAcceptor(s mechanismSettings, previous acceptor) (acceptor, error) {
	settings, err := oauthSettings(s)
	if err != nil {
		return nil, err
	}
	before, _ := previous.(oauthAcceptor)
	validator, err := oauth.NewValidator(settings, before.Validator)
	if err != nil {
		return nil, err
	}
	return oauthAcceptor{validator}, nil
}

func (a oauthAcceptor) begin(Accounts) Exchange           { return a }
func (a oauthAcceptor) refresh(ctx context.Context) error { return a.Refresh(ctx) }

// recheck has nothing to ask: a token cannot be withdrawn, and its session ends when it does.
func (oauthAcceptor) recheck(Identity, Accounts) error { return nil }

func (a oauthAcceptor) Step(ctx context.Context, message []byte) ([]byte, *Identity, error) {
	token, actingFor, err := oauth.ParseMessage(string(message))
	if err != nil {
		return nil, nil, err
	}
	grant, err := a.Validate(ctx, token)
	switch {
	case errors.Is(err, ErrUndecided):
		return nil, nil, err
	case err != nil:
		return []byte(oauth.Refusal), nil, err
	case actingFor != "" && actingFor != grant.User:
		return nil, nil, errActingForAnother(grant.User)
	}
	return nil, &Identity{Principal: UserPrefix + grant.User, Expiry: grant.Expiry}, nil
}

// oauthLogin is the [ownLogin] of OAUTHBEARER.
type oauthLogin struct{ *oauth.Login }

func loadOAuthLogin(s mechanismSettings, previous ownLogin) (ownLogin, error) {
	settings, err := oauthSettings(s)
	if err != nil {
		return nil, err
	}
	before, _ := previous.(oauthLogin)
	switch login, err := oauth.NewLogin(settings, before.Login); {
	case errors.Is(err, oauth.ErrNoCredentials):
		return nil, errNoClientCredentials
	case err != nil:
		return nil, err
	default:
		return oauthLogin{login}, nil
	}
}

// principal is for the provider and the other broker to say.
func (oauthLogin) principal() string                   { return "" }
func (l oauthLogin) refresh(ctx context.Context) error { return l.Refresh(ctx) }

// validator returns nil unless OAUTHBEARER is enabled.
func (l *Listener) validator() *oauth.Validator {
	if m := l.mechanism(oauth.Mechanism); m != nil {
		return m.acceptor.(oauthAcceptor).Validator
	}
	return nil
}

// OAuth returns how l judges tokens, and how it gets its own. Either may be nil.
func (l *Listener) OAuth() (*oauth.Validator, *oauth.Login) {
	login, _ := l.login.(oauthLogin)
	return l.validator(), login.Login
}

// TakesBearerTokens reports whether any listener has OAUTHBEARER.
func (ls *Listeners) TakesBearerTokens() bool { return len(ls.validators()) > 0 }

// validators goes by the listeners' names.
func (ls *Listeners) validators() map[string]*oauth.Validator {
	all := map[string]*oauth.Validator{}
	for name := range ls.byName {
		if v := ls.Get(name).validator(); v != nil {
			all[name] = v
		}
	}
	return all
}

// CheckBearerToken returns the user of a token that some listener would admit. Its errors are for the log.
func (ls *Listeners) CheckBearerToken(ctx context.Context, token string) (user string, err error) {
	refusals := []error{errors.New("no listener takes the token")}
	validators := ls.validators()
	for _, name := range slices.Sorted(maps.Keys(validators)) {
		grant, err := validators[name].Validate(ctx, token)
		if err == nil {
			return grant.User, grant.Expired()
		}
		refusals = append(refusals, err)
	}
	return "", errors.Join(refusals...)
}
