package web

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/server/internal/auth/acl"
)

const local, remote = "127.0.0.1:1", "192.0.2.1:1"

// guardedRoute lets everyone describe the topic that bears their principal's name. The password is "right".
type guardedRoute struct {
	http.Handler
	starting, takesTokens bool
	checks                int
}

func newGuardedRoute() *guardedRoute {
	g := &guardedRoute{}
	policy := &Policy{
		Allows: func(c acl.Client, _ kmsg.ACLOperation, _ kmsg.ACLResourceType, name string) bool {
			return name == c.Principal
		},
		CheckPassword: func(_ context.Context, _, password string) error {
			g.checks++
			if password != "right" {
				return errors.New("wrong")
			}
			return nil
		},
		TakesTokens: func() bool { return g.takesTokens },
		CheckToken: func(_ context.Context, token string) (string, error) {
			g.checks++
			return "ann", map[string]error{"wrong": errors.New("wrong"), "undecided": security.ErrUndecided}[token]
		},
	}
	g.Handler = NewAccess(noHosts, func() *Policy {
		if g.starting {
			return nil
		}
		return policy
	}, slog.New(slog.DiscardHandler)).Identify(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, name := range []string{"User:ANONYMOUS", "User:ann"} {
			if CallerOf(r).SeesTopic(name) {
				fmt.Fprint(w, name)
			}
		}
	}))
	return g
}

// attempt is a request as the server would hand it over. Nothing is dialled.
type attempt struct {
	from, host, password, token string
	secured                     bool
}

func (g *guardedRoute) want(t *testing.T, a attempt, status int, sees string) {
	t.Helper()
	conn := &dualConn{}
	if a.secured {
		conn.stream = &tls.Conn{}
	}
	r, w := httptest.NewRequestWithContext(withConn(t.Context(), conn), http.MethodGet, "/", nil), httptest.NewRecorder()
	r.RemoteAddr, r.Host = a.from, a.host
	if a.password != "" {
		r.SetBasicAuth("ann", a.password)
	}
	if a.token != "" {
		r.Header.Set("Authorization", "Bearer "+a.token)
	}
	g.ServeHTTP(w, r)
	challenged := w.Header().Get("WWW-Authenticate") != ""
	if w.Code != status || status == http.StatusOK && w.Body.String() != sees || challenged != (status == http.StatusUnauthorized) {
		t.Errorf("%+v: got %d, %v, %q; want %d, %q", a, w.Code, w.Header(), w.Body, status, sees)
	}
}

func TestWhoTheCallerIs(t *testing.T) {
	g := newGuardedRoute()
	g.want(t, attempt{from: remote, host: "localhost"}, http.StatusOK, "User:ANONYMOUS")
	g.want(t, attempt{from: local, host: "rebound.test"}, http.StatusOK, "")
	g.want(t, attempt{from: local, password: "right"}, http.StatusOK, "User:ann")
	g.want(t, attempt{from: "[::ffff:127.0.0.1]:1", password: "right"}, http.StatusOK, "User:ann")
	g.want(t, attempt{from: remote, password: "right", secured: true}, http.StatusOK, "User:ann")
	g.want(t, attempt{from: local, password: "wrong"}, http.StatusUnauthorized, "")

	g.checks = 0
	g.want(t, attempt{from: remote, host: "localhost", password: "right"}, http.StatusForbidden, "")
	g.starting = true
	g.want(t, attempt{from: local, host: "localhost"}, http.StatusOK, "")
	g.want(t, attempt{from: local, password: "right"}, http.StatusOK, "")
	if g.checks != 0 {
		t.Error("a password was checked without TLS, or before the users were known")
	}
}

func TestABearerTokenIsALogin(t *testing.T) {
	g := newGuardedRoute()
	g.want(t, attempt{from: remote, host: "localhost", token: "for a proxy"}, http.StatusOK, "User:ANONYMOUS")
	g.takesTokens = true
	g.want(t, attempt{from: remote, token: "right"}, http.StatusForbidden, "")
	if g.checks != 0 {
		t.Error("a token was checked without TLS, or without OAUTHBEARER")
	}
	g.want(t, attempt{from: local, token: "wrong"}, http.StatusUnauthorized, "")
	for range failureBurst + 1 {
		g.want(t, attempt{from: remote, token: "undecided", secured: true}, http.StatusServiceUnavailable, "")
	}
	g.want(t, attempt{from: remote, token: "right", secured: true}, http.StatusOK, "User:ann")
}

func TestAnAddressThatKeepsFailingMustWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, guess := newGuardedRoute(), attempt{from: remote, password: "wrong", secured: true}
		for range failureBurst {
			g.want(t, guess, http.StatusUnauthorized, "")
		}
		guess.password = "right"
		g.want(t, guess, http.StatusTooManyRequests, "")
		g.want(t, attempt{from: local, password: "right"}, http.StatusOK, "User:ann")
		time.Sleep(failureInterval)
		g.want(t, guess, http.StatusOK, "User:ann")
	})
}

func TestFailuresOfFewAddressesAreKept(t *testing.T) {
	var f failures
	address, now := netip.MustParseAddr("2001:db8::"), time.Now()
	for range 2*maxAddresses + 1 {
		address = address.Next()
		f.add(address, now)
		if len(f.byAddress) > maxAddresses {
			t.Fatalf("%d addresses are kept", len(f.byAddress))
		}
	}
}
