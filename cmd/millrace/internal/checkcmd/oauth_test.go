package checkcmd

import (
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/clitest"
	"github.com/millrace-broker/millrace/internal/security/oauth/oauthtest"
)

func TestTheIdentityProviderIsTried(t *testing.T) {
	t.Chdir(t.TempDir())
	s, p := clitest.Suite{Commands: []func() *cobra.Command{New}, Setup: setUp}.Start(t), oauthtest.New(t)
	want := func(flags, setting string, parts ...string) {
		t.Helper()
		settings := append(p.Settings(),
			"listeners=SASL_PLAINTEXT://127.0.0.1:0", "security.inter.broker.protocol=SASL_PLAINTEXT", "log.dirs=data",
			"millrace.http.listener=", "sasl.enabled.mechanisms=OAUTHBEARER", "sasl.mechanism.inter.broker.protocol=OAUTHBEARER",
			"listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config="+oauthtest.JAAS("broker"), setting,
		)
		s.Check(os.WriteFile("server.properties", []byte(strings.Join(settings, "\n")), 0o600))
		printed := s.Transcript("check server.properties" + flags)
		for _, part := range parts {
			if !strings.Contains(printed, part) || strings.Contains(printed, oauthtest.ClientSecret) {
				t.Errorf("want %q and no secret in:\n%s", part, printed)
			}
		}
	}
	want(" --offline", "", "are not fetched")
	if keys, tokens := p.Requests(); keys+tokens > 0 {
		t.Error("the provider was asked despite --offline")
	}
	want("", "", `that "https://issuer.test" has issued`, `audiences ["kafka"]`, "/jwks: 1", `as "User:broker"`, "would start.")
	want("", "sasl.oauthbearer.expected.audience=other", "could not log in to others: the token's audience", "exit status 1")
	want("", "sasl.oauthbearer.expected.audience=", "would accept tokens of any audience", "would not start")
	want("", "sasl.oauthbearer.expected.audience=\nsasl.oauthbearer.allow.unverified.audience=true", "for any audience", "would start.")
	p.Down(true)
	want("", "", "could accept no token", "status 503", "would start, but")
}
