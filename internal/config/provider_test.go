package config

import (
	"os"
	"strings"
	"testing"
)

func withProviders(t *testing.T, overrides ...string) Sources {
	t.Helper()
	from := saved(t, `config.providers=file, Dir, env
config.providers.file.class=`+providerPackage+`FileConfigProvider
config.providers.file.param.allowed.paths=vault
config.providers.Dir.class=`+providerPackage+`DirectoryConfigProvider
config.providers.env.class=`+providerPackage+`EnvVarConfigProvider
config.providers.env.param.allowlist.pattern=MY_.*
`)
	if err := os.Mkdir("vault", 0o700); err != nil {
		t.Fatal(err)
	}
	write(t, "vault/site.properties", "Host=kafka-1\r\nnested=${env:MY_PORT}\r\nword=hunter2\r\n")
	write(t, "vault/id", "7\n")
	from.Environ, from.Overrides = []string{"MY_PORT=19092", "OTHER=1"}, overrides
	return from
}

func TestProviders(t *testing.T) {
	b, _ := mustLoadFrom(t, withProviders(t,
		"advertised.listeners=PLAINTEXT://${file:vault/site.properties:Host}:${env:MY_PORT}",
		"broker.id=${Dir:vault:id}",
		"broker.rack=${file:vault/site.properties:nested}",
		"ssl.key.password=a${b}c${",
	))
	equal(t, b.AdvertisedListeners(), []Listener{{plaintext, "kafka-1", 19092, plaintext}})
	equal(t, BrokerID.Of(b), 7)
	equal(t, BrokerRack.Of(b), "${env:MY_PORT}")
}

func TestUnresolvedReferences(t *testing.T) {
	for reference, want := range map[string]string{
		"${file:vault/site.properties:host}":       "provider file: vault/site.properties has no key host",
		"${file:vault/missing:a}":                  "cannot read vault/missing",
		"${file:vault/../server.properties:a}":     "outside its allowed.paths",
		"${file:Host}":                             "has no path",
		"${dir:vault:../server.properties}":        "is not the name of a file directly in vault",
		"${env:MY_HOST}":                           "MY_HOST is not set",
		"${env:OTHER}":                             "does not match its allowlist.pattern",
		"${env:a:MY_PORT}":                         "takes no path",
		"${consul:a:b}":                            "no declared provider",
		"${MY_PORT}":                               "no declared provider",
		"${file:vault/site.properties:word}${x:y}": "no declared provider",
	} {
		_, _, err := Load(withProviders(t, "broker.rack="+reference))
		failsWith(t, err, want)
	}
}

func TestProvidedValuesAreNeverShown(t *testing.T) {
	const reference = "${file:vault/site.properties:word}"
	for _, d := range brokerTable.all {
		_, warnings, err := Load(withProviders(t, d.key+"="+reference))
		if err != nil {
			warnings = append(warnings, err.Error())
		}
		if shown := strings.Join(warnings, "\n"); strings.Contains(strings.ToLower(shown), "hunter2") {
			t.Errorf("%s: %s", d.key, shown)
		}
	}
	_, _, err := Load(withProviders(t, "broker.id="+reference))
	failsWith(t, err, `--override: broker.id="`+reference+`": use a whole number`)
}
