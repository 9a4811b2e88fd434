package metrics

import (
	"bufio"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

func FuzzLabelsAreWellFormedAndDistinct(f *testing.F) {
	f.Add("a\xff", "a\xfe")
	f.Add("a\xff", standIn("a\xff"))
	f.Add(`\"`, "\n")
	f.Add(strings.Repeat("é", 200), strings.Repeat("é", 201))
	f.Fuzz(func(t *testing.T, a, b string) {
		l := string(label("group", a))
		bare := strings.NewReplacer(`\\`, "_", `\"`, "_").Replace(l[len(`group="`) : len(l)-1])
		if !utf8.ValidString(l) || strings.ContainsAny(bare, "\\\"\n") || len(bare) > maxLabelBytes {
			t.Errorf("%q is written as %s", a, l)
		}
		if a != b && labels(l) == label("group", b) {
			t.Errorf("%q and %q are both written as %s", a, b, l)
		}
	})
}

func TestAStallLastsWhileTheLastStableOffsetStands(t *testing.T) {
	var (
		s     stalls
		start time.Time
	)
	for i, step := range []struct {
		leads        bool
		stable, high int64
		since        int // the step at which the stall began, or -1 for none
	}{
		{true, 5, 5, -1},
		{true, 5, 6, 1},
		{true, 5, 9, 1},
		{true, 7, 9, 3},
		{false, 7, 9, -1},
		{true, 7, 9, 5},
	} {
		r := &hosted{Status: replica.Status{Leads: step.leads}, bounds: engine.Bounds{LastStable: step.stable, HighWatermark: step.high}}
		got := -1
		if found, ok := s.update([]*hosted{r}, start.Add(time.Duration(i)))[r.ID]; ok {
			got = int(found.since.Sub(start))
		}
		if got != step.since {
			t.Errorf("step %d: stalled since %d, want %d", i, got, step.since)
		}
	}
}

func TestAStallIsLateFiveMinutesAfterTheLongestTimeout(t *testing.T) {
	var s stalls
	stuck := []*hosted{{Status: replica.Status{Leads: true}, bounds: engine.Bounds{LastStable: 5, HighWatermark: 6}}}
	for _, step := range []struct {
		after time.Duration
		late  string
	}{{0, "0"}, {20 * time.Minute, "0"}, {20*time.Minute + time.Second, "1"}} {
		var text strings.Builder
		p := &page{out: bufio.NewWriter(&text)}
		s.write(p, stuck, time.Time{}.Add(step.after), 15*time.Minute)
		if err := p.out.Flush(); err != nil || !strings.HasSuffix(text.String(), "partitionswithlatetransactionscount "+step.late+"\n") {
			t.Errorf("after %v: got %s, %v", step.after, &text, err)
		}
	}
}

func TestOneScrapeTooMany(t *testing.T) {
	h := Handler(Broker{}).(*handler)
	for range maxScrapes {
		h.scrapes <- struct{}{}
	}
	answer := httptest.NewRecorder()
	h.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if answer.Code != http.StatusServiceUnavailable {
		t.Errorf("status %d", answer.Code)
	}
}
