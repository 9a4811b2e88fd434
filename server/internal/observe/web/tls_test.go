package web

import (
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"testing"

	"github.com/millrace-broker/millrace/internal/security/securitytest"
)

func TestOnePortTellsTLSFromPlainHTTP(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	tell := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, overTLS(r)) })
	s, err := Listen("127.0.0.1:0", Routes{Metrics: tell, Console: tell, Access: NewAccess(noHosts, nil, log)}, log)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	authority := securitytest.NewAuthority(t)
	own := authority.Client(authority.Issue("broker")).Certificates
	s.UseTLS(func() *tls.Config { return &tls.Config{Certificates: own, ClientAuth: tls.RequireAnyClientCert} })

	// Neither a silent client nor half a handshake holds up the others, or Close.
	connect(t, s.Addr().String())
	if _, err := connect(t, s.Addr().String()).Write([]byte{tlsHandshakeRecord}); err != nil {
		t.Fatal(err)
	}
	transport := &http.Transport{TLSClientConfig: authority.Client()}
	defer transport.CloseIdleConnections()
	client := http.Client{Transport: transport, Timeout: patience}
	for _, scheme := range []string{"http", "https", "http", "https"} { // each connection is used twice
		response, err := client.Get(scheme + "://" + s.Addr().String() + "/metrics")
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if err != nil || string(body) != fmt.Sprint(scheme == "https") {
			t.Errorf("%s: got %q, %v", scheme, body, err)
		}
	}
}
