package web

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/ratelog"
	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/security/oauth"
	"github.com/millrace-broker/millrace/server/internal/auth/acl"
	"github.com/millrace-broker/millrace/server/internal/network"
)

// NeedsTLS says why a password or a token is not taken.
const NeedsTLS = "A password is taken only over TLS, or from the broker's own machine. " +
	"Set millrace.http.ssl.enable=true, and use https."

var errTooManyFailures = errors.New("too many logins from this address have failed")

// Policy is what a broker with an authorizer judges callers by.
type Policy struct {
	// Allows is that of [acl.Authorizer], and CheckPassword that of [security.Passwords].
	Allows        func(client acl.Client, op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool
	CheckPassword func(ctx context.Context, user, password string) error
	// TakesTokens and CheckToken are those of [security.Listeners] for bearer tokens.
	TakesTokens func() bool
	CheckToken  func(ctx context.Context, token string) (user string, err error)
}

// loginOf returns how to check the login in a request, or nil if it has none.
func (p *Policy) loginOf(r *http.Request) func() (user string, err error) {
	if user, password, ok := r.BasicAuth(); ok {
		return func() (string, error) { return user, p.CheckPassword(r.Context(), user, password) }
	}
	if token, ok := oauth.CutBearer(r.Header.Get("Authorization")); ok && p != nil && p.TakesTokens() {
		return func() (string, error) { return p.CheckToken(r.Context(), token) }
	}
	return nil
}

// Access finds out who sends a request. It is safe for concurrent use.
type Access struct {
	hosts    func() []string
	policy   func() *Policy
	log      *ratelog.Logger
	failures failures
}

// NewAccess takes the broker's names besides localhost and IP addresses. Without an
// authorizer policy is nil. With one, it returns nil while the broker starts or stops.
func NewAccess(hosts func() []string, policy func() *Policy, log *slog.Logger) *Access {
	return &Access{hosts: hosts, policy: policy, log: ratelog.New(log)}
}

// Identify refuses a request whose login fails, and hands the others to next for [CallerOf].
func (a *Access) Identify(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store") // the next caller may have fewer rights
		if caller, ok := a.identify(w, r); ok {
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, caller)))
		}
	}
}

// identify has answered the request unless it returns true.
func (a *Access) identify(w http.ResponseWriter, r *http.Request) (caller Caller, ok bool) {
	caller = Caller{KnownHost: knownHost(r.Host, a.hosts), Guarded: a.policy != nil}
	if !caller.Guarded { // any login is meant for a proxy in front
		known := caller.KnownHost
		caller.describes = func(kmsg.ACLResourceType, string) bool { return known }
		return caller, true
	}
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // the server has written it
	client := acl.Client{Principal: network.Anonymous, Host: peer.Addr().Unmap()}
	caller.CanLogIn = client.Host.IsLoopback() || overTLS(r)
	policy := a.policy()
	login := policy.loginOf(r)
	logsIn := login != nil
	switch {
	case logsIn && !caller.CanLogIn:
		a.log.Warn("refused a password or token that came over HTTP without TLS", "peer", peer)
		http.Error(w, NeedsTLS, http.StatusForbidden)
		return caller, false
	case policy == nil: // neither users nor ACLs are known, but the broker's progress is still of use
		return caller, true
	case logsIn:
		user, err := a.logIn(client.Host, login)
		if err != nil {
			a.log.Warn("HTTP login failed", "peer", peer, "error", err)
			refuseLogin(w, r, err)
			return caller, false
		}
		// A browser sends a login only to the name that it was given for, so the host does not matter.
		caller.User, client.Principal = user, security.UserPrefix+user
	case !caller.KnownHost:
		return caller, true
	}
	caller.describes = func(kind kmsg.ACLResourceType, name string) bool {
		return policy.Allows(client, kmsg.ACLOperationDescribe, kind, name)
	}
	return caller, true
}

func (a *Access) logIn(from netip.Addr, login func() (string, error)) (user string, err error) {
	if a.failures.tooMany(from, time.Now()) {
		return "", errTooManyFailures
	}
	user, err = login()
	if err != nil && !errors.Is(err, security.ErrUndecided) {
		a.failures.add(from, time.Now())
	}
	return user, err
}

func refuseLogin(w http.ResponseWriter, r *http.Request, cause error) {
	switch _, _, withPassword := r.BasicAuth(); {
	case errors.Is(cause, errTooManyFailures), errors.Is(cause, security.ErrBusy):
		w.Header().Set("Retry-After", "1")
		http.Error(w, "Try again later: "+cause.Error()+".", http.StatusTooManyRequests)
	case errors.Is(cause, security.ErrUndecided):
		w.Header().Set("Retry-After", "1")
		http.Error(w, "Try again later: the identity provider's keys cannot be fetched.", http.StatusServiceUnavailable)
	case withPassword:
		challenge(w, "The user name or the password is wrong.")
	default:
		w.Header().Set("WWW-Authenticate", `Bearer realm="Millrace", error="invalid_token"`)
		http.Error(w, "The token is not valid.", http.StatusUnauthorized)
	}
}

// knownHost reports whether a Host header names this broker. Without that check, any web
// site could point its own name at the listener's address and read it through a visitor's browser.
func knownHost(header string, others func() []string) bool {
	host := canonical((&url.URL{Host: header}).Hostname())
	if _, err := netip.ParseAddr(host); err == nil || host == "localhost" || strings.HasSuffix(host, ".localhost") {
		return true
	}
	return host != "" && slices.ContainsFunc(others(), func(other string) bool { return canonical(other) == host })
}

func canonical(host string) string { return strings.ToLower(strings.TrimSuffix(host, ".")) }
