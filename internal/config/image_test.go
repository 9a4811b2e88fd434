package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// inImage returns the sources of a container whose directory of secrets has two stores and their passwords.
func inImage(t *testing.T, environ ...string) Sources {
	t.Helper()
	root := t.TempDir()
	dir := mkdir(t, root, imageSecretsDir)
	for name, content := range map[string]string{"own.jks": "x", "trusted.jks": "x", "unix": "hunter2\n", "windows": "\ufeffhunter3\r\n"} {
		write(t, filepath.Join(dir, name), content)
	}
	return Sources{Environ: append(environ, "MILLRACE_IMAGE=true"), root: root}
}

func mkdir(t *testing.T, root, path string) string {
	t.Helper()
	dir := filepath.Join(root, path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestImageListeners(t *testing.T) {
	for name, tc := range map[string]struct {
		environ           []string
		bound, advertised []Listener
	}{
		"alone": {nil, []Listener{{plaintext, "0.0.0.0", 9092, plaintext}}, []Listener{{plaintext, "localhost", 9092, plaintext}}},
		"in a cluster": {
			[]string{"KAFKA_ZOOKEEPER_CONNECT=zk"}, []Listener{{plaintext, "", 9092, plaintext}}, []Listener{{plaintext, "", 9092, plaintext}},
		},
		"derived": {
			[]string{"KAFKA_LISTENERS=", "KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://one:29092, SSL://[::1]:9092"},
			[]Listener{{plaintext, "0.0.0.0", 29092, plaintext}, {"SSL", "0.0.0.0", 9092, "SSL"}},
			[]Listener{{plaintext, "one", 29092, plaintext}, {"SSL", "::1", 9092, "SSL"}},
		},
		"derived through a provider": {
			[]string{
				"KAFKA_CONFIG_PROVIDERS=env", "KAFKA_CONFIG_PROVIDERS_ENV_CLASS=" + providerPackage + "EnvVarConfigProvider",
				"POD=pod-0", "KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://${env:POD}:1",
			},
			[]Listener{{plaintext, "0.0.0.0", 1, plaintext}}, []Listener{{plaintext, "pod-0", 1, plaintext}},
		},
		"given": {
			[]string{"KAFKA_LISTENERS=PLAINTEXT://one:1", "KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://two:2"},
			[]Listener{{plaintext, "one", 1, plaintext}}, []Listener{{plaintext, "two", 2, plaintext}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			b, warnings := mustLoadFrom(t, inImage(t, tc.environ...))
			equal(t, warnings, nil)
			equal(t, b.Listeners(), tc.bound)
			equal(t, b.AdvertisedListeners(), tc.advertised)
		})
	}
}

func TestImageDataDirectory(t *testing.T) {
	for _, tc := range []struct{ variable, override, volume, want, warning string }{
		{want: imageDataDir},
		{variable: "KAFKA_LOG_DIRS=", want: imageDataDir},
		{variable: "KAFKA_LOG_DIRS=/mnt", want: "/mnt"},
		{override: "log.dir=/mnt", want: "/mnt"},
		{variable: "KAFKA_LOG_DIR=/mnt", want: imageDataDir, warning: "use KAFKA_LOG_DIRS"},
		{volume: "/bitnami/kafka", want: "/bitnami/kafka/data"},
		{volume: "/bitnami", variable: "KAFKA_CFG_LOG_DIRS=/mnt", want: "/mnt"},
	} {
		from := inImage(t, tc.variable)
		mkdir(t, from.root, tc.volume)
		from.Overrides = strings.Fields(tc.override)
		b, warnings := mustLoadFrom(t, from)
		equal(t, b.LogDirs(), []string{tc.want})
		if said := strings.Join(warnings, "\n"); !strings.Contains(said, tc.warning) || tc.warning == "" && said != "" {
			t.Errorf("%+v: warnings %q", tc, warnings)
		}
	}
}

func TestImageSecrets(t *testing.T) {
	from := inImage(t, "KAFKA_ADVERTISED_LISTENERS=SSL://one:1", "KAFKA_INTER_BROKER_LISTENER_NAME=SSL", "KAFKA_SSL_CLIENT_AUTH=required",
		"KAFKA_SSL_KEYSTORE_FILENAME=own.jks", "KAFKA_SSL_KEYSTORE_LOCATION=/stale", "KAFKA_SSL_TRUSTSTORE_FILENAME=trusted.jks",
		"KAFKA_SSL_KEYSTORE_CREDENTIALS=unix", "KAFKA_SSL_KEY_CREDENTIALS=windows", "KAFKA_SSL_TRUSTSTORE_CREDENTIALS=unix")
	b, warnings := mustLoadFrom(t, from)
	equal(t, warnings, nil)
	equal(t,
		[]string{SSLKeystoreLocation.Of(b), SSLTruststoreLocation.Of(b), SSLKeystorePassword.Of(b), SSLKeyPassword.Of(b), SSLTruststorePassword.Of(b)},
		[]string{filepath.Join(from.root, imageSecretsDir, "own.jks"), filepath.Join(from.root, imageSecretsDir, "trusted.jks"), "hunter2", "hunter3", "hunter2"})

	from.Overrides = []string{"ssl.keystore.location=/chosen"}
	b, _ = mustLoadFrom(t, from)
	equal(t, SSLKeystoreLocation.Of(b), "/chosen")

	from.Environ = append(from.Environ, "KAFKA_SSL_KEY_CREDENTIALS=hunter2", "KAFKA_SSL_TRUSTSTORE_FILENAME=gone.jks")
	review := Examine(from)
	equal(t, refusedKeys(t, review), []string{"ssl.key.credentials", "ssl.truststore.filename"})
	equal(t, strings.Contains(review.Refused[0].Error(), "hunter2"), false)
	equal(t, review.Holds(LoginKeys), false)
}

// Confluent's image reads none of these variables unless an advertised listener's name ends in SSL.
func TestImageSecretsForListenersOfOtherNames(t *testing.T) {
	from := inImage(t, "KAFKA_SSL_KEYSTORE_FILENAME=own.jks", "KAFKA_SSL_KEY_CREDENTIALS=gone",
		"KAFKA_SSL_TRUSTSTORE_FILENAME=trusted.jks", "KAFKA_SSL_TRUSTSTORE_LOCATION=/chosen")
	b, warnings := mustLoadFrom(t, from)
	equal(t, len(warnings), 2)
	equal(t, []string{SSLKeystoreLocation.Of(b), SSLKeyPassword.Of(b), SSLTruststoreLocation.Of(b)},
		[]string{filepath.Join(from.root, imageSecretsDir, "own.jks"), "", "/chosen"})
}

func TestImageConventionsAreOffByDefault(t *testing.T) {
	b, warnings := mustLoadFrom(t, Sources{Environ: []string{"MILLRACE_IMAGE=false", "KAFKA_SSL_KEYSTORE_FILENAME=own.jks"}})
	equal(t, []string{b.Listeners()[0].Host, b.LogDirs()[0], SSLKeystoreLocation.Of(b)}, []string{"127.0.0.1", "./millrace-data", ""})
	equal(t, len(warnings), 1)
}

func TestImageServesHTTPOnEveryInterface(t *testing.T) {
	for variable, want := range map[string]string{"": ":9404", "KAFKA_MILLRACE_HTTP_LISTENER=": "", "KAFKA_MILLRACE_HTTP_LISTENER=:1": ":1"} {
		b, _ := mustLoadFrom(t, inImage(t, variable))
		address, chosen := b.HTTPListener()
		equal(t, address, want)
		equal(t, chosen, variable != "")
	}
}
