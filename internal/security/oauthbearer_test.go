package security

import (
	"net/http/httptest"
	"testing"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security/oauth/oauthtest"
	"github.com/millrace-broker/millrace/internal/security/securitytest"
)

const (
	oauthPrefix      = "listener.name.sasl_plaintext.oauthbearer."
	strimziValidator = oauthPrefix + "sasl.server.callback.handler.class=" +
		"io.strimzi.kafka.oauth.server.JaasServerOauthValidatorCallbackHandler"
)

func oauthListeners(environ []string, settings ...string) (*Listeners, error) {
	cfg, _, err := config.Load(config.Sources{Environ: environ, Overrides: append([]string{
		"listeners=SASL_PLAINTEXT://127.0.0.1:0", "security.inter.broker.protocol=SASL_PLAINTEXT",
		"sasl.enabled.mechanisms=OAUTHBEARER", "sasl.mechanism.inter.broker.protocol=OAUTHBEARER",
	}, settings...)})
	if err != nil {
		return nil, err
	}
	return NewListeners(cfg.Security())
}

func TestOAuthSettingsThatStopTheStart(t *testing.T) {
	p := oauthtest.New(t)
	const (
		handler, unsecured = "sasl.server.callback.handler.class=", "OAuthBearerUnsecuredValidatorCallbackHandler"
		overPlain          = "io.strimzi.kafka.oauth.server.plain.JaasServerOauthOverPlainValidatorCallbackHandler"
		keycloak           = "io.strimzi.kafka.oauth.server.authorizer.KeycloakAuthorizer"
	)
	for setting, want := range map[string]string{
		"sasl.oauthbearer.jwks.endpoint.url=":                      "unsigned tokens are never accepted",
		"sasl.oauthbearer.expected.issuer=":                        "sasl.oauthbearer.allow.unverified.issuer",
		"sasl.oauthbearer.expected.audience=":                      "sasl.oauthbearer.allow.unverified.audience",
		"sasl.oauthbearer.token.endpoint.url=http://provider.test": "millrace.oauthbearer.allow.http",
		"zookeeper.connect=unused":                                 "needs a clientId and a clientSecret",
		strimziValidator:                                           "set oauth.jwks.endpoint.uri",

		oauthPrefix + handler + unsecured:              unsecured,
		"listener.name.a.plain." + handler + overPlain: "OverPlain",
		"authorizer.class.name=" + keycloak:            "Keycloak",
	} {
		_, err := oauthListeners(nil, append(p.Settings(), setting)...)
		wantError(t, err, want)
	}
	_, err := oauthListeners(nil, "sasl.oauthbearer.jwks.endpoint.url=http://provider.test", "millrace.oauthbearer.allow.http=true",
		"sasl.oauthbearer.allow.unverified.issuer=true", oauthPrefix+"sasl.oauthbearer.allow.unverified.audience=true")
	must(t, err)
}

func TestStrimzisOptionsMayComeFromTheEnvironment(t *testing.T) {
	p := oauthtest.New(t)
	environ := []string{
		"OAUTH_JWKS_ENDPOINT_URI=" + p.JWKSURL, "OAUTH_VALID_ISSUER_URI=" + oauthtest.Issuer, "OAUTH_USERNAME_CLAIM=sub",
		"OAUTH_SERVICE_PORT=80", "KAFKA_OPTS=-Doauth.username.claim='name' -Doauth.check.audience=false",
	}
	listeners, err := oauthListeners(environ, strimziValidator)
	must(t, err)
	if user, err := listeners.CheckBearerToken(t.Context(), p.Sign("1", oauthtest.Claims{"name": "ann"})); user != "ann" {
		t.Errorf("got %q, %v", user, err)
	}
	environ = append(environ, "OAUTH_CUSTOM_CLAIM_CHECK=@.role")
	_, err = oauthListeners(environ, strimziValidator)
	wantError(t, err, "oauth.custom.claim.check")
	_, err = oauthListeners(environ, p.Settings()...)
	must(t, err)
}

func TestTheProvidersCertificateIsChecked(t *testing.T) {
	p, authority := oauthtest.NewUnstarted(t), securitytest.NewAuthority(t)
	provider := httptest.NewUnstartedServer(p)
	provider.TLS = authority.Client(authority.Issue("provider"))
	provider.StartTLS()
	defer provider.Close()
	p.JWKSURL = provider.URL
	for options, trusted := range map[string]bool{
		`ssl.truststore.location="` + authority.TrustStore(securitytest.PEM) + `"`:                    true,
		`oauth.ssl.truststore.location="` + authority.TrustStore(securitytest.PEM) + `"`:              true,
		`ssl.truststore.location="` + securitytest.NewAuthority(t).TrustStore(securitytest.PEM) + `"`: false,
		"": false,
	} {
		module := oauthPrefix + "sasl.jaas.config=" + oauthModule + " required " + options + ";"
		listeners, err := oauthListeners(nil, append(p.Settings(), module)...)
		must(t, err)
		if _, err := listeners.CheckBearerToken(t.Context(), p.Sign("ann")); (err == nil) != trusted {
			t.Errorf("%s: %v", options, err)
		}
	}
}

func BenchmarkOAuthBearerLogin(b *testing.B) {
	p := oauthtest.New(b)
	listeners, err := oauthListeners(nil, p.Settings()...)
	must(b, err)
	message := []byte("n,,\x01auth=Bearer " + p.Sign("ann") + "\x01\x01")
	b.ReportAllocs()
	for b.Loop() {
		exchange, _, _ := listeners.Get("SASL_PLAINTEXT").Begin("OAUTHBEARER", nil)
		if _, proved, err := exchange.Step(b.Context(), message); proved == nil {
			b.Fatal(err)
		}
	}
}
