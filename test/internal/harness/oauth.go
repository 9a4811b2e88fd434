package harness

import (
	"fmt"
	"testing"

	"github.com/millrace-broker/millrace/internal/security/oauth/oauthtest"
)

// Provider is an identity provider. Its logins make clients [PlainUser], and brokers [ServiceName].
type Provider struct{ *oauthtest.Provider }

// StartProvider returns one that is ready.
func StartProvider(tb testing.TB) Provider {
	tb.Helper()
	return Provider{oauthtest.New(tb)}
}

const (
	oauthPackage  = "org.apache.kafka.common.security.oauthbearer."
	loginHandler  = "sasl.login.callback.handler.class"
	serverHandler = "sasl.server.callback.handler.class"
)

// Login has Kafka's own settings and classes.
func (p Provider) Login() Login {
	return Login{
		Mechanism: "OAUTHBEARER",
		Listener: Settings{
			serverHandler:      oauthPackage + "OAuthBearerValidatorCallbackHandler",
			loginHandler:       oauthPackage + "OAuthBearerLoginCallbackHandler",
			"sasl.jaas.config": oauthtest.JAAS(ServiceName),

			"sasl.oauthbearer.jwks.endpoint.url":  p.JWKSURL,
			"sasl.oauthbearer.token.endpoint.url": p.TokenURL,
			"sasl.oauthbearer.expected.issuer":    oauthtest.Issuer,
			"sasl.oauthbearer.expected.audience":  oauthtest.Audience,
		},
		Client: Settings{
			loginHandler:                          oauthPackage + "OAuthBearerLoginCallbackHandler",
			"sasl.jaas.config":                    oauthtest.JAAS(PlainUser),
			"sasl.oauthbearer.token.endpoint.url": p.TokenURL,
		},
		JavaOptions: []string{"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=" + p.JWKSURL + "," + p.TokenURL},
	}
}

// StrimziLogin has the settings and classes of Strimzi, whose jars the harness does not give to Kafka.
func (p Provider) StrimziLogin() Login {
	const strimzi = "io.strimzi.kafka.oauth."
	module := func(id string) string {
		return fmt.Sprintf("%sOAuthBearerLoginModule required oauth.token.endpoint.uri=%q oauth.client.id=%q oauth.client.secret=%q",
			oauthPackage, p.TokenURL, id, oauthtest.ClientSecret)
	}
	// The audience that it checks for is its own client id.
	validation := fmt.Sprintf(` oauth.jwks.endpoint.uri=%q oauth.valid.issuer.uri=%q oauth.check.audience="true";`,
		p.JWKSURL, oauthtest.Issuer)
	return Login{
		Mechanism: "OAUTHBEARER",
		Broker:    Settings{"principal.builder.class": strimzi + "server.OAuthKafkaPrincipalBuilder"},
		Listener: Settings{
			serverHandler:      strimzi + "server.JaasServerOauthValidatorCallbackHandler",
			loginHandler:       strimzi + "client.JaasClientOauthLoginCallbackHandler",
			"sasl.jaas.config": module(ServiceName) + validation,
		},
		Client: Settings{
			loginHandler:       strimzi + "client.JaasClientOauthLoginCallbackHandler",
			"sasl.jaas.config": module(PlainUser) + ";",
		},
	}
}
