package node

import (
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/server/internal/observe/web"
)

func askStatus(tb testing.TB, address, path string) (code int, status web.Status) {
	tb.Helper()
	code, body := httpGet(tb, address, path)
	must(tb, json.Unmarshal([]byte(body), &status))
	return code, status
}

// awaitReadiness waits until the broker is not ready for this reason, or is ready if there is none.
func (b *testBroker) awaitReadiness(path, reason string) {
	b.t.Helper()
	eventually(b.t, path+" to say: "+reason, func() bool {
		code, status := askStatus(b.t, b.HTTPAddr(), path)
		return status.Reason == reason && status.Ready == (reason == "") && status.Ready == (code == http.StatusOK)
	})
}

func TestEmbeddingOpensNoHTTPPortAndRegistersNoRoute(t *testing.T) {
	wantEqual(t, "address", startBroker(t).HTTPAddr(), "")
	for _, path := range []string{"/metrics", "/debug/vars", "/debug/pprof/"} {
		_, pattern := http.DefaultServeMux.Handler(httptest.NewRequest(http.MethodGet, path, nil))
		wantEqual(t, "the global route for "+path, pattern, "")
	}
}

func TestAnHTTPPortThatIsTaken(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { must(t, taken.Close()) }()

	b := newBroker(t, "millrace.http.listener="+taken.Addr().String())
	if err := b.tryStart(); err == nil || !strings.Contains(err.Error(), "address already in use; change millrace.http.listener") {
		t.Errorf("with a port that the user chose: %v", err)
	}

	b.settings = []string{"millrace.http.listener= "}
	b.start()
	b.web, err = bindHTTP(taken.Addr().String(), false, b.log, web.Routes{})
	must(t, err)
	b.awaitLog("going on without metrics")
	wantEqual(t, "address", b.HTTPAddr(), "")
}

// logHook calls a function with each line, on the goroutine that logs it.
type logHook func(slog.Record)

func (logHook) Enabled(context.Context, slog.Level) bool { return true }
func (h logHook) WithAttrs([]slog.Attr) slog.Handler     { return h }
func (h logHook) WithGroup(string) slog.Handler          { return h }

func (h logHook) Handle(_ context.Context, r slog.Record) error {
	h(r)
	return nil
}

func TestHealthDuringRecovery(t *testing.T) {
	crashed := startBroker(t)
	crashed.createTopic("t", 2)
	mustProduce(t, crashed.connect(), "t", 0, "a")
	mustProduce(t, crashed.connect(), "t", 1, "b")
	crashed.crash()

	// The start is held up before the logs are recovered, and after.
	address, held, resume := make(chan string, 1), make(chan struct{}), make(chan struct{})
	logger := slog.New(logHook(func(r slog.Record) {
		switch {
		case strings.HasPrefix(r.Message, "serving metrics"):
			r.Attrs(func(a slog.Attr) bool { address <- strings.TrimPrefix(a.Value.String(), "http://"); return false })
		case r.Message == "recovering from an unclean stop", r.Message == "loaded logs":
			held <- struct{}{}
			<-resume
		}
	}))
	started := make(chan error, 1)
	b := newBroker(t)
	go func() {
		var err error
		settings := []string{"listeners=PLAINTEXT://127.0.0.1:0", "log.dirs=" + crashed.dir, withHTTP}
		b.Broker, err = Start(t.Context(), Options{Logger: logger, Sources: config.Sources{Overrides: settings}})
		started <- err
	}()
	at := <-address
	for _, progress := range []web.Loading{{Logs: 2}, {Logs: 2, LogsLoaded: 2, SegmentsRecovered: 2}} {
		<-held
		want := web.Status{State: "RecoveringFromUncleanShutdown", Reason: "the broker is starting", Loading: &progress}
		for path, wantCode := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusServiceUnavailable} {
			code, status := askStatus(t, at, path)
			wantEqual(t, path, code, wantCode)
			wantEqual(t, path, status, want)
		}
		_, text := httpGet(t, at, "/metrics")
		wantEqual(t, "the state is among the metrics", strings.Contains(text, "\nkafka_server_kafkaserver_brokerstate 2\n"), true)
		resume <- struct{}{}
	}
	must(t, <-started)
	b.awaitReadiness("/readyz", "")
}
