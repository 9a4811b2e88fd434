package client

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/clitest"
	"github.com/millrace-broker/millrace/internal/security/securitytest"
)

// ping connects as every command does, and then makes a request through kgo.
func ping() *cobra.Command {
	cmd := &cobra.Command{Use: "ping"}
	cmd.Flags().String("group", "", "")
	cmd.RunE = AddFlags(cmd).Run(func(ctx context.Context, c *Client, _ []string) error {
		_, err := c.Admin.ListGroups(ctx)
		fmt.Fprintln(cmd.OutOrStdout(), "connected as", c.OptValue(kgo.ClientID))
		return err
	})
	return cmd
}

// token logs in, and has $TOKEN and $HMAC stand for a new delegation token.
func token(s *clitest.Script) *cobra.Command {
	cmd := &cobra.Command{Use: "token"}
	cmd.RunE = AddFlags(cmd).Run(func(ctx context.Context, c *Client, _ []string) error {
		made, err := c.Admin.CreateDelegationToken(ctx, kadm.CreateDelegationToken{})
		s.Define("TOKEN", made.TokenID)
		s.Define("HMAC", base64.StdEncoding.EncodeToString(made.HMAC))
		return err
	})
	return cmd
}

func scramUser() *cobra.Command {
	cmd := &cobra.Command{Use: "scram-user"}
	cmd.RunE = AddFlags(cmd).Run(func(ctx context.Context, c *Client, args []string) error {
		user := kadm.UpsertSCRAM{User: args[0], Password: args[1], Mechanism: kadm.ScramSha512, Iterations: 4096}
		altered, err := c.Admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{user})
		return cmp.Or(err, altered.Error())
	})
	return cmd
}

// TestGolden has two directives of its own, which start servers that are no brokers: "web" and "silent".
func TestGolden(t *testing.T) {
	var current *clitest.Script
	clitest.Suite{
		Commands: []func() *cobra.Command{ping, scramUser, func() *cobra.Command { return token(current) }},
		Setup: func(s *clitest.Script) {
			current = s
			defineStores(s)
		},
		Directives: map[string]func(*clitest.Script, *datadriven.TestData) string{
			"web": func(s *clitest.Script, _ *datadriven.TestData) string {
				web := httptest.NewUnstartedServer(http.NotFoundHandler())
				web.Config.ReadHeaderTimeout = 50 * time.Millisecond // a request of Kafka's has no line feed
				web.Start()
				s.T.Cleanup(web.Close)
				s.Define("WEB", web.Listener.Addr().String())
				return ""
			},
			"silent": func(s *clitest.Script, _ *datadriven.TestData) string {
				listener, err := net.Listen("tcp", "127.0.0.1:0")
				s.Check(err)
				s.T.Cleanup(func() { s.Check(listener.Close()) })
				s.Define("SILENT", listener.Addr().String())
				return ""
			},
		},
	}.Run(t)
}

func defineStores(s *clitest.Script) {
	authority, stranger := securitytest.NewAuthority(s.T), securitytest.NewAuthority(s.T)
	s.Define("PASSWORD", securitytest.Password)
	s.Define("BROKER_KEYS", authority.Issue("broker").KeyStore(securitytest.PEM))
	s.Define("ELSEWHERE_KEYS", authority.IssueWithoutHosts("elsewhere").KeyStore(securitytest.PEM))
	s.Define("STRANGER_KEYS", stranger.Issue("ada").KeyStore(securitytest.PEM))
	for _, format := range []securitytest.Format{securitytest.PEM, securitytest.PKCS12, securitytest.JKS} {
		s.Define("TRUST_"+string(format), authority.TrustStore(format))
		s.Define("KEYS_"+string(format), authority.Issue("ada").KeyStore(format))
	}
}

func TestExplainNamesUnreachableBrokers(t *testing.T) {
	closed := clitest.Suite{}.Start(t).Addr
	c, err := (&Route{Seeds: []string{closed}, Timeout: time.Minute}).open(nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if err := c.Ping(t.Context()); err == nil {
		t.Fatal("a closed port answered")
	}
	want := "list: the cluster did not answer within 1m0s (--timeout)\ncannot reach the broker at " + closed + ": connection refused"
	if got := c.Explain(fmt.Errorf("list: %w", context.DeadlineExceeded)); got.Error() != want {
		t.Errorf("got %q", got)
	}
	if got := c.Explain(io.ErrShortWrite); !errors.Is(got, io.ErrShortWrite) || strings.Contains(got.Error(), closed) {
		t.Errorf("an error that is not the network's became %q", got)
	}
}

func FuzzAddresses(f *testing.F) {
	for _, list := range []string{"a:1, b:2,", "SASL_SSL://[::1]:9093", ":9092", "a", "a:0", `"a:1"`} {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		addresses, err := parseAddresses(list)
		if again, againErr := parseAddresses(strings.Join(addresses, ",")); err == nil && (againErr != nil || !slices.Equal(again, addresses)) {
			t.Errorf("%q is read as %q, and that as %q, %v", list, addresses, again, againErr)
		}
	})
}
