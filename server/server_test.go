package server

import (
	"context"
	"errors"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/millrace-broker/millrace/internal/config"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestABadSettingIsBlamedOnWhereItWasGiven(t *testing.T) {
	for origin, ctx := range map[string]context.Context{"Options.Settings": t.Context(), "--override": config.FromCommandLine(t.Context())} {
		for setting, want := range map[string]string{"broker.id=one": `: broker.id="one"`, "broker.id": " number 3 is not"} {
			_, err := Start(ctx, Options{Settings: []string{"listeners=PLAINTEXT://127.0.0.1:0", "log.dirs=" + t.TempDir(), setting}})
			if err == nil || !strings.HasPrefix(err.Error(), origin+want) {
				t.Errorf("got %v, want %s%s", err, origin, want)
			}
		}
	}
}

func TestACancelledStartReturnsTheContextsError(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Start(ctx, Options{Settings: []string{"listeners=PLAINTEXT://127.0.0.1:0", "log.dirs=" + t.TempDir()}})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
}
