package benchcmd

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/bench/load"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/clitest"
	"github.com/millrace-broker/millrace/internal/security/securitytest"
	"github.com/millrace-broker/millrace/server"
)

func TestCommandLines(t *testing.T) {
	broker, err := server.Start(t.Context(), server.Options{Settings: []string{"listeners=PLAINTEXT://127.0.0.1:0", "log.dirs=" + t.TempDir()}})
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		if err := broker.Close(); err != nil {
			t.Error(err)
		}
	}()
	for _, tc := range []struct {
		line   string
		status int
		want   string
	}{
		{"fetch", cli.StatusFailed, `topic "millrace-bench": it does not exist; produce to it first`},
		{"produce --size 4KiB --batch-size 1200 --codec LZ4 --acks ALL --idempotent", cli.StatusOK, `^20 records, 2.2 KiB, in .*\n.* MiB/s.*\n\n +ms +p50.*\n +reply `},
		{"fetch --size 1 --json", cli.StatusOK, `^{"requests":2,"batches":2,"records":20,.*"reply":{"p50Ns":\d+,.*}}\n$`},
		{"end-to-end --size 1 --acks 0", cli.StatusOK, `max\n +delivery [ .\d]+\n$`},
		{"end-to-end --connections 3", cli.StatusFailed, `its 2 partitions are too few for 3 connections`},
		{"produce --topic new --topic-config colour=red", cli.StatusFailed, `creating it: INVALID_CONFIG.*colour`},
		{"produce --size lots", cli.StatusUsage, `write a size such as`},
		{"produce --codec zip", cli.StatusUsage, `use none, gzip`},
		{"produce --acks 2", cli.StatusUsage, `use 0, 1 or all`},
		{"produce --idempotent --acks 1", cli.StatusUsage, `idempotence needs acks from all`},
		{"produce --connections 0", cli.StatusUsage, `connections must be from 1 to 100000, not 0`},
		{"produce --duration 0", cli.StatusUsage, `a run needs a duration or a size`},
		{"produce --rate NaN", cli.StatusUsage, `a rate paces produce requests`},
		{"produce --rate Inf", cli.StatusUsage, `must be from 0.001 to 100000000`},
		{"produce --connections 5000 --batch-size 1MiB", cli.StatusFailed, `the requests would take \d+ MiB of memory`},
	} {
		var stdout, stderr strings.Builder
		status := cli.Run(t.Context(), New(), append(strings.Fields(tc.line), "--brokers", broker.Addr()), &stdout, &stderr)
		got := stdout.String()
		if status != cli.StatusOK {
			got = stderr.String()
		}
		if status != tc.status || !regexp.MustCompile(tc.want).MatchString(got) {
			t.Errorf("%s: got status %d and\n%s", tc.line, status, got)
		}
	}
}

func TestFlagsForANewTopicAreNotIgnoredInSilence(t *testing.T) {
	s := clitest.Suite{Commands: []func() *cobra.Command{New}}.Start(t)
	s.StartBroker("BROKER")
	for i, tc := range []struct {
		flags string
		noted bool
	}{{"--partitions 3", false}, {"", false}, {"--partitions 100", true}} {
		if got := s.Transcript("bench produce --size 1 " + tc.flags); strings.Contains(got, "exists, with 3 partitions") != tc.noted {
			t.Errorf("run %d:\n%s", i, got)
		}
	}
}

func TestOverTLSAndSASL(t *testing.T) {
	const login = "sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username=ada password=secret user_ada=secret;"
	authority := securitytest.NewAuthority(t)
	trust := "ssl.truststore.location=" + authority.TrustStore(securitytest.PEM)
	s := clitest.Suite{Commands: []func() *cobra.Command{New}}.Start(t)
	s.StartBroker("BROKER", "listeners=SASL_SSL://127.0.0.1:0", "security.inter.broker.protocol=SASL_SSL", trust,
		"ssl.keystore.location="+authority.Issue("broker").KeyStore(securitytest.PEM),
		"sasl.enabled.mechanisms=PLAIN", "sasl.mechanism.inter.broker.protocol=PLAIN", "listener.name.sasl_ssl.plain."+login)
	file := securitytest.WriteFile(t, "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\n"+login+"\n"+trust)
	if got := s.Transcript("bench end-to-end --size 4KiB --command-config " + file); !strings.Contains(got, "delivery") || strings.Contains(got, "exit status") {
		t.Error(got)
	}
	if got := s.Transcript("bench produce"); !strings.Contains(got, "$BROKER uses TLS") {
		t.Error(got)
	}
}

func TestReport(t *testing.T) {
	const ms = time.Millisecond
	var got strings.Builder
	err := report(&got, load.Result{
		Totals: load.Totals{Requests: 4000, Records: 600_000, Bytes: 64 << 20}, Elapsed: 2 * time.Second,
		Reply:    load.Percentiles{P50: ms / 8, P90: ms / 4, P99: ms, P999: 2 * ms, Max: 12 * ms},
		Delivery: load.Percentiles{P50: ms / 4, P90: ms / 2, P99: 2 * ms, P999: 4 * ms, Max: 120 * ms},
	})
	const want = `600,000 records, 64 MiB, in 2s
32.0 MiB/s, 300,000 records/s, 2,000 requests/s

        ms    p50    p90    p99  p99.9      max
     reply  0.125  0.250  1.000  2.000   12.000
  delivery  0.250  0.500  2.000  4.000  120.000
`
	if err != nil || got.String() != want {
		t.Errorf("got %v and\n%s", err, &got)
	}
}
