package client

import (
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/clitest"
	"github.com/millrace-broker/millrace/internal/security/oauth/oauthtest"
)

func TestACommandLogsInWithAToken(t *testing.T) {
	t.Chdir(t.TempDir())
	s, p := clitest.Suite{Commands: []func() *cobra.Command{ping}}.Start(t), oauthtest.New(t)
	s.StartBroker("BROKER", append(p.Settings(),
		"listeners=SASL_PLAINTEXT://127.0.0.1:0", "security.inter.broker.protocol=SASL_PLAINTEXT",
		"sasl.enabled.mechanisms=OAUTHBEARER", "sasl.mechanism.inter.broker.protocol=OAUTHBEARER",
	)...)
	const (
		handler = "sasl.login.callback.handler.class="
		kafka   = handler + "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler\n"
		strimzi = handler + "io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler\n"
		module  = "sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
	)
	url := "sasl.oauthbearer.token.endpoint.url=" + p.TokenURL + "\n"
	for _, c := range []struct{ settings, want string }{
		{kafka + url + "sasl.jaas.config=" + oauthtest.JAAS("ann"), "connected"},
		{strimzi + module + `oauth.access.token="` + p.Sign("ann") + `";`, "connected"},
		{strimzi + module + `oauth.access.token="` + p.Sign("ann", oauthtest.Claims{"aud": "other"}) + `";`, "refused the token"},
		{url + module + `clientId="ann" clientSecret="hunter2";`, "status 401 (invalid_client)"},
		{module + `clientId="ann" clientSecret="hunter2";`, "set sasl.oauthbearer.token.endpoint.url"},
		{module + `unsecuredLoginStringClaim_sub="ann";`, "must give a clientId"},
		{handler + "com.example.Handler", "no way to run Java classes"},
	} {
		file := "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n" + c.settings
		s.Check(os.WriteFile("client.properties", []byte(file), 0o600))
		printed := s.Transcript("ping --command-config client.properties")
		if !strings.Contains(printed, c.want) || strings.Contains(printed, "hunter2") || strings.Contains(printed, "eyJ") {
			t.Errorf("want %q and no secret in:\n%s", c.want, printed)
		}
	}
}
