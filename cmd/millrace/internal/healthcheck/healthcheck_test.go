package healthcheck

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/internal/security/securitytest"
	"github.com/millrace-broker/millrace/server"
)

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/readyz" {
			http.NotFound(w, r)
			return
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func TestOutput(t *testing.T) {
	const hint = "\nRun 'millrace healthcheck --help' for usage.\n"
	for _, tc := range []struct {
		name    string
		handler http.HandlerFunc
		args    string
		status  int
		want    string
	}{
		{"ready", answer(200, `{"ready":true}`), "ADDR", cli.StatusOK, "ready\n"},
		{"recovering", answer(503, `{"ready":false,"reason":"loading\u001b logs"}`), "ADDR", cli.StatusFailed,
			`millrace: ADDR is not ready: it says "loading\x1b logs"` + "\n"},
		{"another program", answer(200, "<html>"), "ADDR", cli.StatusFailed,
			"millrace: ADDR is not ready: its answer, with HTTP status 200, is not that of a Millrace broker\n"},
		{"silent", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, "ADDR --timeout 20ms", cli.StatusFailed,
			"millrace: ADDR is not ready: no answer within 20ms\n"},
		{"a URL", nil, "http://ADDR", cli.StatusUsage, `millrace: "http://ADDR" is not of the form host:port` + hint},
		{"no time", nil, "ADDR --timeout 0", cli.StatusUsage, "millrace: --timeout must be above 0" + hint},
	} {
		t.Run(tc.name, func(t *testing.T) {
			broker := httptest.NewServer(tc.handler)
			defer broker.Close()
			address := broker.Listener.Addr().String()
			root := &cobra.Command{Use: "millrace"}
			root.AddCommand(Command())
			var output strings.Builder
			// The limit is long unless the case says otherwise, for the sake of busy machines.
			args := strings.Fields("healthcheck --timeout 2m " + strings.ReplaceAll(tc.args, "ADDR", address))
			status := cli.Run(t.Context(), root, args, &output, &output)
			if got := strings.ReplaceAll(output.String(), address, "ADDR"); status != tc.status || got != tc.want {
				t.Errorf("got %d, %q\nwant %d, %q", status, got, tc.status, tc.want)
			}
		})
	}
}

func TestABrokerWithTLSAndACLsNeedsNoCertificateOrLogin(t *testing.T) {
	broker, err := server.Start(t.Context(), server.Options{Settings: []string{
		"listeners=PLAINTEXT://127.0.0.1:0", "log.dirs=" + t.TempDir(),
		"authorizer.class.name=kafka.security.authorizer.AclAuthorizer",
		"millrace.http.listener=127.0.0.1:0", "millrace.http.ssl.enable=true",
		"listener.name.https.ssl.keystore.location=" + securitytest.NewAuthority(t).Issue("broker").KeyStore(securitytest.PEM),
	}})
	if err != nil {
		t.Fatal(err)
	}
	_, err = ask(t.Context(), broker.HTTPAddr())
	if err := errors.Join(err, broker.Close()); err != nil {
		t.Error(err)
	}
}

func TestAddressFollowsTheBrokersEnvironment(t *testing.T) {
	for _, tc := range []struct{ args, environ, want string }{
		{"", "", "127.0.0.1:9404"},
		{"", "KAFKA_MILLRACE_HTTP_LISTENER=:8080 KAFKA_INTER_BROKER_LISTENER_NAME=IN_THE_FILE", "127.0.0.1:8080"},
		{"", "KAFKA_CFG_MILLRACE_HTTP_LISTENER=0.0.0.0:8080", "127.0.0.1:8080"},
		{"[::1]:7070", "KAFKA_MILLRACE_HTTP_LISTENER=:8080", "[::1]:7070"},
		{"", "KAFKA_MILLRACE_HTTP_LISTENER=", "millrace.http.listener is empty, so the broker has no /readyz to ask"},
	} {
		got, err := listenerAddress(strings.Fields(tc.args), strings.Fields(tc.environ))
		if err != nil {
			got = err.Error()
		}
		if got != tc.want {
			t.Errorf("%q with %q: got %q, want %q", tc.args, tc.environ, got, tc.want)
		}
	}
}
