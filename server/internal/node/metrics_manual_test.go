package node

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/quorum"
)

var updateManual = flag.Bool("update", false, "rewrite the table of metrics in docs/operations.md")

const (
	operationsPage = "../../../docs/operations.md"
	alertRules     = "../../../deploy/prometheus-alerts.yml"
)

// emptySeat stands in for the quorum, which this package does not link.
type emptySeat struct{ quorum.Seat }

func (emptySeat) Status() quorum.Status { return quorum.Status{} }

func (b *testBroker) pretendQuorum() { b.seat.Store(new(quorum.Seat(emptySeat{}))) }

// scrapeEverything puts a broker to such use that each metric has a series.
func scrapeEverything(t *testing.T) scraped {
	t.Helper()
	b, writer := startTxnBroker(t, withHTTP)
	b.pretendQuorum()
	writer.add(0)
	writer.write(0, "open")
	produce(t, b.connect(), "missing", 0, plainBatch("x"))
	testCluster{b}.groupCoordinator("g")
	b.groupClient("g").commit(txnTopic, 0)
	s := b.awaitMetrics(series{`millrace_group_lag_records{group="g"}`: 1, "millrace_transactions_open": 1})
	for _, f := range s.families {
		if f.series == 0 && (runtime.GOOS == "linux" || !strings.Contains(f.help, "Linux only")) {
			t.Errorf("%s has no series, so its labels are not known", f.name)
		}
	}
	return s
}

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func TestMetricsInTheManual(t *testing.T) {
	const marker = "-update -->\n"
	prose, listed, found := strings.Cut(readText(t, operationsPage), marker)
	wantEqual(t, "the page has the place for the table", found, true)
	var table strings.Builder
	table.WriteString("\n| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n")
	for _, f := range scrapeEverything(t).families {
		fmt.Fprintf(&table, "| `%s` | %s | %s | %s |\n", f.name, f.kind, strings.Join(f.labels, ", "), f.help)
	}
	if *updateManual {
		must(t, os.WriteFile(operationsPage, []byte(prose+marker+table.String()), 0o644))
		return
	}
	wantEqual(t, "the table, which -update rewrites", strings.Split(listed, "\n"), strings.Split(table.String(), "\n"))
	for _, alert := range regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(readText(t, alertRules), -1) {
		if !strings.Contains(prose, "`"+alert[1]+"`") {
			t.Errorf("the page does not say what to do about %s", alert[1])
		}
	}
}

var (
	queryLine  = regexp.MustCompile(`(?m)^ *(?:expr|"expr"|"query"): (.*)$|"expr": ("(?:[^"\\]|\\.)*")`)
	metricName = regexp.MustCompile(`\b((?:kafka|millrace|process|go)_\w+)(?:\{([^}]*)\})?`)
	// Labels are named in matchers, and after by or on.
	matcherLabel  = regexp.MustCompile(`(\w+)(?:=~?|!=|!~)\\?"`)
	groupingLabel = regexp.MustCompile(`\b(?:by|on) \(([^)]*)\)`)
)

func TestMetricsInTheDashboardAndTheAlertsExist(t *testing.T) {
	const dashboard = "../../../deploy/grafana-dashboard.json"
	wantEqual(t, "the dashboard is JSON", json.Valid([]byte(readText(t, dashboard))), true)
	s := scrapeEverything(t)
	for _, path := range []string{dashboard, alertRules} {
		text, checked := readText(t, path), 0
		for _, query := range queryLine.FindAllString(text, -1) {
			checked += checkQuery(t, s, query)
		}
		if named := len(metricName.FindAllString(text, -1)); checked == 0 || checked != named {
			t.Errorf("%s names %d metrics, of which %d were found in queries", path, named, checked)
		}
	}
}

// checkQuery returns how many metrics the query names.
func checkQuery(t *testing.T, s scraped, query string) int {
	t.Helper()
	known := []string{"job", "instance", "le", "namespace", "app_kubernetes_io_name"} // the last two on Kubernetes
	uses := metricName.FindAllStringSubmatch(query, -1)
	for _, use := range uses {
		if f := s.family(use[1]); f == nil || f.kind == "histogram" && f.name == use[1] {
			t.Errorf("there is no series %s: %s", use[1], query)
		} else {
			known = append(known, f.labels...)
		}
	}
	for _, match := range slices.Concat(matcherLabel.FindAllStringSubmatch(query, -1), groupingLabel.FindAllStringSubmatch(query, -1)) {
		for name := range strings.SplitSeq(match[1], ", ") {
			if !slices.Contains(known, name) {
				t.Errorf("there is no label %s: %s", name, query)
			}
		}
	}
	return len(uses)
}
