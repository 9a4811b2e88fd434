// Package healthcheck is the command that asks a broker whether it is ready, for a container that has no curl.
package healthcheck

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/internal/config"
)

const maxAnswerBytes = 16 << 10

// Command returns "millrace healthcheck".
func Command() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "healthcheck [host:port]",
		Short: "Ask a broker's HTTP listener whether the broker is ready",
		Long: `Ask a broker's /readyz, and exit with status 0 if it is ready and 1 if it is not.

The address is that of millrace.http.listener. Without one it is taken from
KAFKA_MILLRACE_HTTP_LISTENER, or is 127.0.0.1:9404.`,
		Example: "  millrace healthcheck\n  millrace healthcheck broker1.example.com:9404",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if timeout <= 0 {
				return cli.Usagef("--timeout must be above 0")
			}
			address, err := listenerAddress(args, os.Environ())
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeoutCause(cmd.Context(), timeout, fmt.Errorf("no answer within %v", timeout))
			defer cancel()
			verdict, err := ask(ctx, address)
			if err != nil {
				return fmt.Errorf("%s is not ready: %w", address, err)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), verdict)
			return err
		},
	}
	cmd.Flags().DurationVar(&timeout, "timeout", 5*time.Second, "how long to wait for the answer")
	return cmd
}

// listenerAddress reads the argument, or else the environment, just as the broker reads its setting.
func listenerAddress(args, environ []string) (string, error) {
	// The other variables may be valid only together with the broker's file.
	sources := config.Sources{Environ: slices.DeleteFunc(environ, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !strings.HasSuffix(name, "_MILLRACE_HTTP_LISTENER")
	})}
	if len(args) > 0 {
		sources.Overrides = []string{"millrace.http.listener=" + args[0]}
	}
	settings, _, err := config.Load(sources)
	address := ""
	if err == nil {
		address, _ = settings.HTTPListener()
	}
	switch {
	case address == "" && len(args) > 0:
		return "", cli.Usagef("%q is not of the form host:port", args[0])
	case err != nil:
		return "", err
	case address == "":
		return "", errors.New("millrace.http.listener is empty, so the broker has no /readyz to ask")
	}
	if host, port, _ := net.SplitHostPort(address); host == "" || net.ParseIP(host).IsUnspecified() {
		return net.JoinHostPort("127.0.0.1", port), nil
	}
	return address, nil
}

// ask returns what to print of a broker that is ready.
func ask(ctx context.Context, address string) (string, error) {
	readyz := url.URL{Scheme: "http", Host: address, Path: "/readyz"}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, readyz.String(), nil)
	if err != nil {
		return "", err
	}
	// A bare transport takes no proxy from the environment, and follows no redirect.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()

	var status struct {
		Ready    bool   `json:"ready"`
		Reason   string `json:"reason"`
		Degraded bool   `json:"degraded"`
	}
	err = json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&status)
	switch ready := err == nil && status.Ready && response.StatusCode == http.StatusOK; {
	case ready && status.Degraded:
		return "ready, but degraded: `millrace cluster health` lists the faults", nil
	case ready:
		return "ready", nil
	case err == nil && status.Reason != "":
		return "", fmt.Errorf("it says %q", status.Reason)
	default:
		return "", fmt.Errorf("its answer, with HTTP status %d, is not that of a Millrace broker", response.StatusCode)
	}
}
