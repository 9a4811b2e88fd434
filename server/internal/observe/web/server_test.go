package web

import (
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
)

const patience = 30 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func noHosts() []string { return nil }

func serve(t *testing.T, profiling bool) string {
	t.Helper()
	s, err := Listen("127.0.0.1:0", Routes{
		Status:  func(bool) Status { return Status{State: "Starting", Reason: "why"} },
		Metrics: http.NotFoundHandler(), Console: http.NotFoundHandler(), Profiling: profiling,
		Access: NewAccess(noHosts, nil, slog.New(slog.DiscardHandler)),
	}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s.Addr().String()
}

func connect(t *testing.T, address string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err == nil {
		err = conn.SetDeadline(time.Now().Add(patience))
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func wantAnswer(t *testing.T, address, request, status, text string) {
	t.Helper()
	conn := connect(t, address)
	if _, err := io.WriteString(conn, request+" HTTP/1.0\r\nHost: localhost\r\n\r\n"); err != nil {
		t.Fatal(err)
	}
	answer, _ := io.ReadAll(conn) // a refusal may end in a reset
	if _, got, _ := strings.Cut(string(answer), " "); !strings.HasPrefix(got, status) || !strings.Contains(got, text) {
		t.Errorf("%.40s: got %.300q, want %s with %q", request, answer, status, text)
	}
}

func TestRoutes(t *testing.T) {
	plain, profiling := serve(t, false), serve(t, true)
	const body, gzipMagic = `{"state":"Starting","ready":false,"reason":"why"}`, "\r\n\r\n\x1f\x8b"
	wantAnswer(t, plain, "GET /healthz", "200", body)
	wantAnswer(t, plain, "GET /readyz", "503", body)
	wantAnswer(t, plain, "POST /healthz", "405", "")
	wantAnswer(t, plain, "GET /"+strings.Repeat("x", 2*maxHeaderBytes), "431", "")
	wantAnswer(t, plain, "GET /debug/pprof/heap", "404", "set millrace.http.profiling=true")
	wantAnswer(t, profiling, "GET /debug/pprof/", "200", "goroutine")
	wantAnswer(t, profiling, "GET /debug/pprof/heap", "200", gzipMagic)
	wantAnswer(t, profiling, "GET /debug/pprof/profile?seconds=1", "200", gzipMagic)
	wantAnswer(t, profiling, "GET /debug/pprof/goroutine?debug=1", "200", "goroutine profile")
	wantAnswer(t, profiling, "GET /debug/pprof/profile?seconds=301", "400", "from 1 to 300")
	wantAnswer(t, profiling, "GET /debug/pprof/nothing", "404", "no such profile")
}

func TestQuietConnectionsMakeRoomForAHealthCheck(t *testing.T) {
	address := serve(t, false)
	for range maxConnections {
		connect(t, address)
	}
	wantAnswer(t, address, "GET /healthz", "200", "")
}

type closable struct {
	net.Conn
	closed bool
}

func (c *closable) Close() error {
	c.closed = true
	return nil
}

func TestTheQuietestConnectionIsDisplaced(t *testing.T) {
	tracked, conns := connections{running: &sync.WaitGroup{}}, make([]closable, maxConnections+1)
	for i := range conns {
		tracked.track(&conns[i], http.StateNew)
		if i == 0 {
			tracked.track(&conns[i], http.StateActive)
		}
	}
	for i := range conns {
		if conns[i].closed != (i == 1) {
			t.Errorf("connection %d: closed is %v", i, conns[i].closed)
		}
	}
}
