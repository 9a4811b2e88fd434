package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var someMechanisms = []string{"PLAIN", "SCRAM-SHA-256"}

func loadClientText(t *testing.T, text string, environ ...string) (*Client, []string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "client.properties")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return LoadClient(path, environ, someMechanisms)
}

func TestClientFileAsWindowsSavesIt(t *testing.T) {
	c, warnings, err := loadClientText(t, "\ufeffSecurity.Protocol : sasl_ssl \r\nsasl.mechanism scram-sha-256\r\n"+
		"sasl.jaas.config=a \\ \r\n  b;\r\nacks=all\r\nlisteners=nonsense\r\nbootstrap.servers=a:1")
	if err != nil || warnings != nil {
		t.Fatal(warnings, err)
	}
	if c.TLS == nil || c.SASL.Name != "SCRAM-SHA-256" || c.Servers != "a:1" || c.SASL.JAAS.Text != "a b;" || !slices.Equal(c.Others, []string{"acks", "listeners"}) {
		t.Errorf("got %+v", c)
	}
}

func TestClientTakesLittleFromTheEnvironment(t *testing.T) {
	c, _, err := loadClientText(t, "config.providers=env\nconfig.providers.env.class="+providerPackage+"EnvVarConfigProvider\nssl.key.password=${env:SECRET}\nsecurity.protocol=SASL_SSL\nsasl.mechanism=PLAIN",
		"SECRET=hunter2", "KAFKA_OPTS=-Xmx1g -Djava.security.auth.login.config=/etc/jaas.conf", "KAFKA_SSL_KEYSTORE_LOCATION=/the/brokers.jks")
	if err != nil {
		t.Fatal(err)
	}
	if got := []string{c.TLS.Keys.KeyPassword, c.SASL.JAAS.File, c.TLS.Keys.Location}; !slices.Equal(got, []string{"hunter2", "/etc/jaas.conf", ""}) {
		t.Errorf("got %q", got)
	}
}

func FuzzClientFile(f *testing.F) {
	f.Add("security.protocol=SASL_SSL\nsasl.mechanism=PLAIN")
	f.Add("security.protocol=SSL\\\nssl.enabled.protocol=")
	f.Fuzz(func(t *testing.T, text string) {
		const secret = "a-secret-that-no-fuzzer-finds"
		props, err := parseProperties(text + "\nssl.key.password=" + secret)
		if err != nil {
			return
		}
		l := loader{given: make(map[string]given)}
		for _, p := range props {
			if !isProviderKey(strings.ToLower(p.key)) { // which would read the files that the fuzzer names
				l.set(p.key, p.value, "file")
			}
		}
		if _, err := l.loadClient(nil, someMechanisms); err != nil && strings.Contains(err.Error(), secret) || strings.Contains(strings.Join(l.warnings(), ""), secret) {
			t.Errorf("the secret is in %v or %q", err, l.warnings())
		}
	})
}
