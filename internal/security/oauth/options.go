package oauth

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace-broker/millrace/internal/config"
)

// Options are those of an OAuthBearerLoginModule.
type Options map[string]string

// Strimzi's options.
const (
	strimziPrefix = "oauth."

	jwksURI        = "oauth.jwks.endpoint.uri"
	refreshSeconds = "oauth.jwks.refresh.seconds"
	ignoreKeyUse   = "oauth.jwks.ignore.key.use"
	issuerURI      = "oauth.valid.issuer.uri"
	checkIssuer    = "oauth.check.issuer"
	checkAudience  = "oauth.check.audience"
	checkTokenType = "oauth.check.access.token.type"
	skipTypeCheck  = "oauth.validation.skip.type.check"
	usernameClaim  = "oauth.username.claim"
	usernamePrefix = "oauth.username.prefix"
	fallbackClaim  = "oauth.fallback.username.claim"
	fallbackPrefix = "oauth.fallback.username.prefix"

	tokenURI        = "oauth.token.endpoint.uri"
	clientID        = "oauth.client.id"
	clientSecret    = "oauth.client.secret"
	scope           = "oauth.scope"
	audience        = "oauth.audience"
	accessTokenText = "oauth.access.token"
	accessTokenFile = "oauth.access.token.location"
	extensionPrefix = "oauth.sasl.extension."
)

var (
	flagOptions = []string{ignoreKeyUse, checkIssuer, checkAudience, checkTokenType, skipTypeCheck}
	textOptions = []string{
		jwksURI, refreshSeconds, issuerURI, usernameClaim, usernamePrefix, fallbackClaim, fallbackPrefix,
		tokenURI, clientID, clientSecret, scope, audience, accessTokenText, accessTokenFile,
		"oauth.ssl.truststore.location", "oauth.ssl.truststore.password", "oauth.ssl.truststore.certificates",
		"oauth.ssl.endpoint.identification.algorithm",
	}
	// ignoredOptions tune Strimzi's code, or matter only to features whose own options are refused.
	ignoredOptions = []string{
		"oauth.config.id", "oauth.enable.metrics", "oauth.fail.fast", "oauth.include.accept.header",
		"oauth.connect.timeout.seconds", "oauth.read.timeout.seconds", "oauth.http.retries", "oauth.http.retry.pause.millis",
		"oauth.jwks.expiry.seconds", "oauth.jwks.refresh.min.pause.seconds", "oauth.max.token.expiry.seconds",
		"oauth.access.token.is.jwt", "oauth.tokens.not.jwt", "oauth.groups.claim", "oauth.groups.claim.delimiter",
		"oauth.ssl.truststore.type", "oauth.ssl.secure.random.implementation",
	}
	// lackedPrefixes tell the other options of Strimzi's from variables that only happen to begin with OAUTH_.
	lackedPrefixes = []string{
		"oauth.custom.claim.", "oauth.introspection.", "oauth.userinfo.", "oauth.valid.token.", "oauth.server.bearer.",
		"oauth.refresh.token", "oauth.password.grant.", "oauth.client.assertion", "oauth.client.credentials.", "oauth.force.jsonpath.",
	}
)

// Under returns o with the options in environment, which win, as they do in Strimzi.
func (o Options) Under(environment map[string]string) Options {
	merged := Options{}
	maps.Copy(merged, o)
	for name, value := range environment {
		lacked := slices.ContainsFunc(lackedPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		if lacked || slices.Contains(flagOptions, name) || slices.Contains(textOptions, name) {
			merged[name] = value
		}
	}
	return merged
}

// check refuses Strimzi's other options. To ignore one such as oauth.custom.claim.check would let more users in.
func (o Options) check() error {
	for _, name := range slices.Sorted(maps.Keys(o)) {
		switch value := strings.ToLower(o[name]); {
		case value == "", !strings.HasPrefix(name, strimziPrefix), strings.HasPrefix(name, extensionPrefix):
		case slices.Contains(flagOptions, name):
			if value != "true" && value != "false" {
				return fmt.Errorf("the option %s must be true or false", name)
			}
		case !slices.Contains(textOptions, name) && !slices.Contains(ignoredOptions, name):
			return fmt.Errorf("the option %.100q asks for a feature of Strimzi's that Millrace lacks", name)
		}
	}
	return nil
}

// CheckStored refuses options that were set while the broker runs, if they name other URLs, files or authorities
// than static does. Whoever may change settings could otherwise make the broker read files and reach hosts.
func (o Options) CheckStored(static Options) error {
	names := slices.AppendSeq(slices.Collect(maps.Keys(o)), maps.Keys(static))
	slices.Sort(names)
	for _, name := range names {
		fixed := strings.HasSuffix(name, ".uri") || strings.HasSuffix(name, ".location") || strings.Contains(name, "ssl.")
		is, isGiven := o[name]
		was, wasGiven := static[name]
		if fixed && (is != was || isGiven != wasGiven) {
			return fmt.Errorf("the JAAS option %.100q cannot change while the broker runs; set it in the broker's file and restart", name)
		}
	}
	return nil
}

// TLS returns how to reach the provider. As in Kafka, the broker's own stores have no part in it.
func (o Options) TLS() *config.TLS {
	get := func(name string) string { return cmp.Or(o[strimziPrefix+name], o[name]) }
	isEmpty := func(name string) bool {
		value, given := o[name]
		return given && value == ""
	}
	const hostCheck = "ssl.endpoint.identification.algorithm"
	return &config.TLS{
		Prefix: "ssl", Protocols: config.SSLEnabledProtocols.Default(),
		CheckHost: !isEmpty(hostCheck) && !isEmpty(strimziPrefix+hostCheck),
		Keys: config.KeyStore{
			Setting: "ssl.keystore", Location: o["ssl.keystore.location"], Text: o["ssl.keystore.key"] + o["ssl.keystore.certificate.chain"],
			Password: o["ssl.keystore.password"], KeyPassword: o["ssl.key.password"],
		},
		Trust: config.KeyStore{
			Setting: "ssl.truststore", Location: get("ssl.truststore.location"), Text: get("ssl.truststore.certificates"),
			Password: get("ssl.truststore.password"),
		},
	}
}

// flag reads one of flagOptions.
func (o Options) flag(name string, standard bool) bool {
	if o[name] == "" {
		return standard
	}
	return strings.EqualFold(o[name], "true")
}

func (o Options) seconds(name string, standard time.Duration) (time.Duration, error) {
	if o[name] == "" {
		return standard, nil
	}
	n, err := strconv.ParseInt(o[name], 10, 32)
	if err != nil || n < 1 {
		return 0, fmt.Errorf("the option %s must be a positive number", name)
	}
	return time.Duration(n) * time.Second, nil
}

// withPrefix returns the options that have a prefix, without it.
func (o Options) withPrefix(prefix string) map[string]string {
	found := map[string]string{}
	for name, value := range o {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			found[rest] = value
		}
	}
	return found
}
