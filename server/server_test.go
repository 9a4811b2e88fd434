package server

import (
	"context"
	"errors"
	"net"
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

func TestEachListenersAddressCanBeAskedFor(t *testing.T) {
	b, err := Start(t.Context(), Options{Settings: []string{
		"listeners=INSIDE://127.0.0.1:0,OUTSIDE://127.0.0.1:0", "listener.security.protocol.map=INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT",
		"inter.broker.listener.name=INSIDE", "log.dirs=" + t.TempDir(),
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = b.Close() }()
	inside, outside, absent := b.ListenerAddr("INSIDE"), b.ListenerAddr("outside"), b.ListenerAddr("ABSENT")
	if inside != b.Addr() || outside == inside || absent != "" {
		t.Fatalf("got %q, %q and %q, and Addr is %q", inside, outside, absent, b.Addr())
	}
	conn, err := net.Dial("tcp", outside)
	if err != nil {
		t.Fatal(err)
	}
	_ = conn.Close()
}
