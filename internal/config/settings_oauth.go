package config

import (
	"strings"
	"time"
)

const oauthSection section = "OAUTHBEARER"

var className = kind[string]{
	wireType: typeClass, accepts: says("the classes that [do not stop start-up](#settings-that-stop-start-up)"), parse: anyText.parse,
}

// declareForOAuth adds a static setting that a listener may override, with or without the mechanism's prefix.
func declareForOAuth[T any](key string, k kind[T], standard, help string) Setting[T] {
	return declare(oauthSection, key, k, standard, help).perListener()
}

// How tokens are validated and obtained. None can change while the broker runs, as URLs reach hosts and files.
var (
	OAuthJWKSURL = declareForOAuth("sasl.oauthbearer.jwks.endpoint.url", anyText, "",
		"Where the identity provider's public keys are: an https or file URL.")
	oauthJWKSRefresh = declareForOAuth("sasl.oauthbearer.jwks.endpoint.refresh.ms", millisFrom(1), "3600000",
		"How often the keys are fetched, and so how long one that is withdrawn may still count.")
	OAuthIssuer = declareForOAuth("sasl.oauthbearer.expected.issuer", anyText, "",
		"The iss claim that a token must have.")
	OAuthAudience = declareForOAuth("sasl.oauthbearer.expected.audience", anyList, "",
		"A token's aud claim must have one of these.")
	OAuthAnyIssuer = declareForOAuth("sasl.oauthbearer.allow.unverified.issuer", boolean, "false",
		"Whether a listener may run without an expected issuer.")
	OAuthAnyAudience = declareForOAuth("sasl.oauthbearer.allow.unverified.audience", boolean, "false",
		"Whether a listener may run without an expected audience, and so take tokens that are meant for other services.")
	oauthSubClaim = declareForOAuth("sasl.oauthbearer.sub.claim.name", anyText, "sub",
		"The claim with the user's name.")
	oauthClockSkew = declareForOAuth("sasl.oauthbearer.clock.skew.seconds", span(typeInt, time.Second, "seconds", 0, maxInt), "30",
		"How far the provider's clock may differ when a login is judged. It does not lengthen a session.")
	OAuthTokenURL = declareForOAuth("sasl.oauthbearer.token.endpoint.url", anyText, "",
		"Where this broker gets its token for the others: an https URL, or that of a file with a token.")
	oauthURLEncode = declareForOAuth("sasl.oauthbearer.header.urlencode", boolean, "false",
		"Whether the client's id and secret are URL-encoded in the request for a token.")
	OAuthAllowHTTP = declare(oauthSection, "millrace.oauthbearer.allow.http", boolean, "false",
		"Whether keys and tokens may come over plain HTTP from other addresses than loopback.")
	serverHandler = declareForOAuth("sasl.server.callback.handler.class", className, "",
		"Kafka's or Strimzi's class for validating tokens. It only chooses whose settings count.")
	loginHandler = declareForOAuth("sasl.login.callback.handler.class", className, "",
		"Kafka's or Strimzi's class for getting tokens. It only chooses whose settings count.")
)

// StrimziPackage begins the names of Strimzi's classes.
const StrimziPackage = "io.strimzi.kafka.oauth."

const kafkaOAuthPackage = "org.apache.kafka.common.security.oauthbearer."

// The classes that Millrace stands in for.
var (
	serverHandlers = []string{
		kafkaOAuthPackage + "OAuthBearerValidatorCallbackHandler",
		kafkaOAuthPackage + "secured.OAuthBearerValidatorCallbackHandler",
		StrimziPackage + "server.JaasServerOauthValidatorCallbackHandler",
	}
	loginHandlers = []string{
		kafkaOAuthPackage + "OAuthBearerLoginCallbackHandler",
		kafkaOAuthPackage + "secured.OAuthBearerLoginCallbackHandler",
		StrimziPackage + "client.JaasClientOauthLoginCallbackHandler",
	}
)

// OAuth is the settings of OAUTHBEARER, for one listener or a client.
type OAuth struct {
	ServerHandler, LoginHandler string

	JWKSURL                string
	JWKSRefresh, ClockSkew time.Duration
	Issuer, SubClaim       string
	Audiences              []string
	AnyIssuer, AnyAudience bool

	TokenURL             string
	URLEncode, AllowHTTP bool

	// Environment is what Strimzi's classes would find in variables and system properties, by the options' names.
	Environment map[string]string
}

func (b *Broker) oauth(listener, mechanism string) OAuth {
	environment := map[string]string{}
	for key, g := range b.layer(SourceStatic).given {
		if strings.HasPrefix(key, strimziOptionPrefix) {
			environment[key] = g.text
		}
	}
	return OAuth{
		ServerHandler: serverHandler.ForMechanism(b, listener, mechanism),
		LoginHandler:  loginHandler.ForMechanism(b, listener, mechanism),
		JWKSURL:       OAuthJWKSURL.ForMechanism(b, listener, mechanism),
		JWKSRefresh:   oauthJWKSRefresh.ForMechanism(b, listener, mechanism),
		ClockSkew:     oauthClockSkew.ForMechanism(b, listener, mechanism),
		Issuer:        OAuthIssuer.ForMechanism(b, listener, mechanism),
		SubClaim:      oauthSubClaim.ForMechanism(b, listener, mechanism),
		Audiences:     OAuthAudience.ForMechanism(b, listener, mechanism),
		AnyIssuer:     OAuthAnyIssuer.ForMechanism(b, listener, mechanism),
		AnyAudience:   OAuthAnyAudience.ForMechanism(b, listener, mechanism),
		TokenURL:      OAuthTokenURL.ForMechanism(b, listener, mechanism),
		URLEncode:     oauthURLEncode.ForMechanism(b, listener, mechanism),
		AllowHTTP:     OAuthAllowHTTP.Of(b),
		Environment:   environment,
	}
}

const strimziOptionPrefix = "oauth."

// addStrimziEnvironment adds OAUTH_* variables and -Doauth.* in KAFKA_OPTS to settings that name a class of Strimzi's,
// which reads them. They are no settings, so nothing describes or logs them.
func addStrimziEnvironment(settings map[string]given, environ []string) {
	if !namesStrimzi(settings) {
		return
	}
	add := func(name, text string) {
		if key := strimziOption(name); key != "" {
			settings[key] = given{text: text}
		}
	}
	for _, variable := range environ {
		name, text, _ := strings.Cut(variable, "=")
		add(name, text)
	}
	options, _ := lookUpEnv(environ, "KAFKA_OPTS")
	for option := range strings.FieldsSeq(options) {
		add(cutJavaOption(option))
	}
}

func namesStrimzi(settings map[string]given) bool {
	for _, g := range settings {
		if strings.HasPrefix(g.text, StrimziPackage) {
			return true
		}
	}
	return false
}

// strimziOption returns the option that a variable or a system property names, or "".
func strimziOption(name string) string {
	if key := strings.ToLower(strings.ReplaceAll(name, "_", ".")); strings.HasPrefix(key, strimziOptionPrefix) {
		return key
	}
	return ""
}
