package node

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

const withHTTP = "millrace.http.listener=127.0.0.1:0"

// httpGet asks on a connection of its own, and for gzip as Prometheus does.
func httpGet(tb testing.TB, address, path string) (status int, body string) {
	tb.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: testPatience}
	resp, err := client.Get("http://" + address + path)
	must(tb, err)
	defer func() { must(tb, resp.Body.Close()) }()
	text, err := io.ReadAll(resp.Body)
	must(tb, err)
	return resp.StatusCode, string(text)
}

// scraped is one answer of /metrics.
type scraped struct {
	families []*metricFamily
	values   map[string]float64 // by the series, as it is written
}

type metricFamily struct {
	name, kind, help string
	labels           []string
	series           int
}

var (
	seriesLine = regexp.MustCompile(`^(([a-z_]+)(?:\{((?:,?[a-zA-Z]+="(?:[^"\\]|\\["\\n])*")+)\})?) (\S+)$`)
	labelPair  = regexp.MustCompile(`([a-zA-Z]+)="(?:[^"\\]|\\.)*"`)
)

// scrape fails on whatever would make Prometheus refuse the answer.
func (b *testBroker) scrape() scraped {
	b.t.Helper()
	status, body := httpGet(b.t, b.HTTPAddr(), "/metrics")
	if status != http.StatusOK || !utf8.ValidString(body) || !strings.HasSuffix(body, "\n") {
		b.t.Fatalf("status %d with %q", status, body)
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	_, err := parser.TextToMetricFamilies(strings.NewReader(body))
	must(b.t, err)
	s, current := scraped{values: map[string]float64{}}, &metricFamily{}
	for line := range strings.SplitSeq(strings.TrimSuffix(body, "\n"), "\n") {
		if rest, ok := strings.CutPrefix(line, "# HELP "); ok {
			name, help, _ := strings.Cut(rest, " ")
			if s.family(name) != nil {
				b.t.Fatalf("%s is declared twice", name)
			}
			current = &metricFamily{name: name, help: help}
			s.families = append(s.families, current)
		} else if kind, ok := strings.CutPrefix(line, "# TYPE "+current.name+" "); ok {
			current.kind = kind
		} else {
			s.addSeries(b.t, current, line)
		}
	}
	return s
}

func (s scraped) addSeries(tb testing.TB, to *metricFamily, line string) {
	tb.Helper()
	match := seriesLine.FindStringSubmatch(line)
	if match == nil || s.family(match[2]) != to {
		tb.Fatalf("%q is no series of %s", line, to.name)
	}
	if _, repeated := s.values[match[1]]; repeated {
		tb.Fatalf("%s is written twice", match[1])
	}
	value, err := strconv.ParseFloat(match[4], 64)
	must(tb, err)
	s.values[match[1]] = value
	to.series++
	for _, pair := range labelPair.FindAllStringSubmatch(match[3], -1) {
		if pair[1] != "le" && !slices.Contains(to.labels, pair[1]) {
			to.labels = append(to.labels, pair[1])
		}
	}
}

// family returns the metric that has this name, or that has series of this name.
func (s scraped) family(name string) *metricFamily {
	for _, f := range s.families {
		suffix, ok := strings.CutPrefix(name, f.name)
		if ok && (suffix == "" || f.kind == "histogram" && slices.Contains([]string{"_bucket", "_sum", "_count"}, suffix)) {
			return f
		}
	}
	return nil
}

// noSeries is what awaitMetrics finds for a series that is not there.
const noSeries = -1

type series = map[string]float64

// awaitMetrics returns the first scrape in which the series have these values.
func (b *testBroker) awaitMetrics(want series) (s scraped) {
	b.t.Helper()
	got := series{}
	defer func() { wantEqual(b.t, "metrics", got, want) }() // also when the wait is given up
	eventually(b.t, "the metrics", func() bool {
		s = b.scrape()
		for name := range want {
			if got[name] = noSeries; s.has(name) {
				got[name] = s.values[name]
			}
		}
		return maps.Equal(got, want)
	})
	return s
}

func (b *testBroker) awaitAtLeast(name string, least float64) {
	b.t.Helper()
	eventually(b.t, fmt.Sprint(name, " to reach ", least), func() bool { return b.scrape().values[name] >= least })
}

func (s scraped) has(name string) bool {
	_, found := s.values[name]
	return found
}
