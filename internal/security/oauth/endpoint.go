package oauth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/config"
)

const (
	fetchTimeout = 10 * time.Second
	maxBodyBytes = 1 << 20
)

// endpoint is where keys or tokens come from: a provider's URL, or a file.
type endpoint struct {
	url    url.URL
	client *http.Client
}

// newEndpoint takes the value of the setting or option key.
func newEndpoint(key, rawURL string, s Settings) (*endpoint, error) {
	u, err := url.Parse(rawURL)
	switch {
	case err == nil && u.Scheme == "file":
		return fileEndpoint(cmp.Or(u.Path, u.Opaque)), nil
	case err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "":
		return nil, fmt.Errorf("%s is no https, http or file URL", key)
	case u.User != nil:
		return nil, fmt.Errorf("%s must not hold a user or a password", key)
	case u.Scheme == "http" && !isLoopback(u.Hostname()) && !s.AllowHTTP:
		return nil, fmt.Errorf("%s is plain HTTP, so whoever is on the way could forge or steal logins; use https, or set %s=true",
			key, config.OAuthAllowHTTP.Key())
	}
	return &endpoint{*u, &http.Client{
		Transport:     &http.Transport{DialTLSContext: s.dialTLS, DisableKeepAlives: true, MaxResponseHeaderBytes: maxBodyBytes},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       fetchTimeout,
	}}, nil
}

func fileEndpoint(path string) *endpoint { return &endpoint{url: url.URL{Scheme: "file", Path: path}} }

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

func (s Settings) dialTLS(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout) // the transport lets a dial outlast its request
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(address) // it has just been dialled
	return s.Handshake(ctx, conn, host)
}

func (e *endpoint) isFile() bool { return e.client == nil }

// String leaves out the query, which may hold a secret.
func (e *endpoint) String() string {
	if e.isFile() {
		return e.url.Path
	}
	return (&url.URL{Scheme: e.url.Scheme, Host: e.url.Host, Path: e.url.Path}).String()
}

// get returns the content of the file, or the body of the reply to a GET.
func (e *endpoint) get(ctx context.Context) ([]byte, error) {
	if e.isFile() {
		return capped(config.ReadAtMost(e.url.Path, maxBodyBytes+1))
	}
	return e.send(ctx, http.MethodGet, http.Header{}, nil)
}

func (e *endpoint) send(ctx context.Context, method string, header http.Header, body io.Reader) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, e.url.String(), body)
	if err != nil {
		return nil, withoutURL(err)
	}
	req.Header = header
	req.Header.Set("Accept", "application/json, */*;q=0.5")
	resp, err := e.client.Do(req)
	if err != nil {
		return nil, withoutURL(err)
	}
	defer func() { _ = resp.Body.Close() }() // what counts has been read
	reply, err := capped(io.ReadAll(io.LimitReader(resp.Body, maxBodyBytes+1)))
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("status %d%s", resp.StatusCode, errorCode(reply))
	}
	return reply, err
}

func withoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}

func capped(data []byte, err error) ([]byte, error) {
	if len(data) > maxBodyBytes {
		return nil, fmt.Errorf("it is larger than %d MiB", maxBodyBytes>>20)
	}
	return data, err
}

// errorCode picks a code of RFC 6749 out of a refusal. Any other text might repeat the request, and so the secret.
func errorCode(reply []byte) string {
	var refusal struct{ Error string }
	codes := []string{"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type", "invalid_scope"}
	if json.Unmarshal(reply, &refusal) != nil || !slices.Contains(codes, refusal.Error) {
		return ""
	}
	return " (" + refusal.Error + ")"
}
