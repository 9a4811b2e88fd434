package config

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace-broker/millrace/internal/kafka"
)

const plaintext = kafka.Plaintext

func mustLoad(t *testing.T, overrides ...string) *Broker {
	t.Helper()
	b, _ := mustLoadFrom(t, Sources{Overrides: overrides})
	return b
}

func mustLoadFrom(t *testing.T, from Sources) (*Broker, []string) {
	t.Helper()
	b, warnings, err := Load(from)
	if err != nil {
		t.Fatal(err)
	}
	return b, warnings
}

// saved writes server.properties in a fresh working directory, so that messages hold a fixed path.
func saved(t *testing.T, content string) Sources {
	t.Helper()
	t.Chdir(t.TempDir())
	write(t, "server.properties", content)
	return Sources{File: "server.properties"}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func failsWith(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got error %v, want one line with %q", err, part)
	}
}
