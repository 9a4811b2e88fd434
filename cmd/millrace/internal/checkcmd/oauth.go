package checkcmd

import (
	"context"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security"
)

// checkOAuth says whose tokens a listener takes, and asks the identity provider for what the broker would.
func (c *checker) checkOAuth(ctx context.Context, declared config.ListenerSecurity, l *security.Listener) {
	validator, login := l.OAuth()
	if validator == nil {
		return
	}
	name := declared.Name
	issuer, audiences := validator.Expects()
	if issuer == "" {
		c.addf(levelWarning, "listener %s does not check who has issued a token", name)
	} else {
		c.addf(levelOK, "listener %s takes tokens that %q has issued", name, issuer)
	}
	if len(audiences) == 0 {
		c.addf(levelWarning, "listener %s takes tokens for any audience, so also those of other services", name)
	} else {
		c.addf(levelOK, "listener %s takes tokens for the audiences %q", name, audiences)
	}
	if c.offline {
		c.addf(levelSkipped, "listener %s: the keys at %s are not fetched, because of --offline", name, validator.Source())
		return
	}
	keys, err := validator.Probe(ctx)
	if err != nil {
		c.addf(levelBroken, "listener %s could accept no token without keys from an earlier run: %v", name, err)
		return
	}
	c.addf(levelOK, "listener %s: usable keys at %s: %d", name, validator.Source(), keys)
	if login == nil {
		return
	}
	if grant, err := login.Probe(ctx, validator); err != nil {
		c.addf(levelBroken, "listener %s: this broker could not log in to others: %v", name, err)
	} else {
		c.addf(levelOK, "listener %s: this broker logs in to others as %.200q", name, security.UserPrefix+grant.User)
	}
}
