package console

import (
	"cmp"
	"context"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/observe/lag"
	"github.com/millrace-broker/millrace/server/internal/observe/web"
)

// identified returns the console of a broker without an authorizer.
func identified(options Options) http.Handler {
	hosts := func() []string { return []string{"Kafka-1.example.test", ""} }
	return web.NewAccess(hosts, nil, slog.New(slog.DiscardHandler)).Identify(New(options))
}

// askRecovering sends a request to the console of a broker that does not serve yet.
func askRecovering(method, host, path string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
	request.Host = host
	identified(Options{
		Status: func() web.Status { return web.Status{Loading: &web.Loading{Logs: 7}} },
		Broker: func() *Broker { return nil },
	}).ServeHTTP(response, request)
	return response
}

func TestHosts(t *testing.T) {
	for want, hosts := range map[int][]string{
		http.StatusOK: {
			"localhost", "LOCALHOST:9404", "localhost.", "kafka.localhost:80", "127.0.0.1:9404", "192.0.2.7", "[::1]", "[2001:db8::1]:9404",
			"kafka-1.example.test", "KAFKA-1.example.test.:443",
		},
		http.StatusForbidden: {
			"", ":9404", "example.test", "localhost.example.test", "notlocalhost", "127.0.0.1.example.test", "a.kafka-1.example.test", "example.test:localhost",
		},
	} {
		for _, host := range hosts {
			for _, path := range []string{"/", "/assets/app.js", "/data/status"} {
				if got := askRecovering(http.MethodGet, host, path).Code; got != want {
					t.Errorf("%s under the name %q: got status %d, want %d", path, host, got, want)
				}
			}
		}
	}
}

func TestRoutes(t *testing.T) {
	for _, c := range []struct {
		method, path string
		code         int
		kind, holds  string
	}{
		{path: "/", code: 200, kind: "text/html", holds: "<main"},
		{method: http.MethodHead, path: "/", code: 200, kind: "text/html"},
		{path: "/assets/app.js", code: 200, kind: "text/javascript"},
		{path: "/assets/style.css", code: 200, kind: "text/css"},
		{path: "/data/status", code: 200, kind: "application/json", holds: `"logs":7`},
		{path: "/data/topics", code: 503, kind: "text/plain", holds: "starting"},
		{path: "/assets/", code: 404},
		{path: "/data/records", code: 404},
		{method: http.MethodPost, path: "/", code: 405},
		{method: http.MethodDelete, path: "/data/topic", code: 405},
		{method: http.MethodOptions, path: "/data/status", code: 405},
	} {
		got := askRecovering(cmp.Or(c.method, http.MethodGet), "localhost", c.path)
		if got.Code != c.code || !strings.HasPrefix(got.Header().Get("Content-Type"), c.kind) || !strings.Contains(got.Body.String(), c.holds) ||
			!strings.HasPrefix(got.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%+v: got status %d, %v, %.100q", c, got.Code, got.Header(), got.Body)
		}
	}
}

func TestFewPagesAreWorkedOnAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var begun atomic.Int32
		finish := make(chan struct{})
		handler := identified(Options{Broker: func() *Broker { begun.Add(1); <-finish; return nil }})
		ctx, leave := context.WithCancel(t.Context())
		for range 3 * maxPages {
			go handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "http://localhost/data/groups", nil))
		}
		synctest.Wait()
		leave()
		synctest.Wait()
		close(finish)
		synctest.Wait()
		if got := begun.Load(); got != maxPages {
			t.Errorf("%d pages were begun for clients that then left, want %d", got, maxPages)
		}
	})
}

func TestAssetsNameNoOtherSite(t *testing.T) {
	names, err := fs.Glob(assets, "assets/*")
	if err != nil || len(names) == 0 {
		t.Fatal("found no assets", err)
	}
	for _, name := range names {
		text, err := assets.ReadFile(name)
		if err != nil || strings.Contains(strings.ReplaceAll(string(text), "http://www.w3.org/2000/svg", ""), "://") {
			t.Errorf("%s holds an address, or cannot be read: %v", name, err)
		}
	}
}

func TestPaging(t *testing.T) {
	rows := []int{1, 2, 3, 4, 5}
	for asked, want := range map[string][]int{"": {1, 2}, "x": {1, 2}, "-3": {1, 2}, "2": {3, 4}, "3": {5}, "99999999999999999999": {5}} {
		if got := pageOf(rows, asked, 2); !slices.Equal(got.Rows, want) || got.Skipped != want[0]-1 || got.Pages != 3 || got.Total != 5 {
			t.Errorf("page %q: got %+v, want the rows %v", asked, got, want)
		}
	}
	if got := pageOf([]int(nil), "2", 2); got.Page != 1 || got.Pages != 1 || len(got.Rows) != 0 {
		t.Errorf("got %+v of an empty list", got)
	}
}

func TestBlocksCoverTheLog(t *testing.T) {
	for count := 1; count <= 10*maxBlocks; count++ {
		starts := make([]engine.SegmentStart, count)
		for i := range starts {
			starts[i] = engine.SegmentStart{Offset: int64(10 * (i + 1)), Size: 3}
		}
		end := int64(10*count + 5)
		blocks := blocksOf(segmentRows(starts, end, time.Time{}))
		next, segments := int64(10), 0
		for _, b := range blocks {
			if b.Base != next || b.Bytes != int64(3*b.Segments) {
				t.Fatalf("%d segments: block %+v follows offset %d", count, b, next)
			}
			next, segments = b.End, segments+b.Segments
		}
		if next != end || segments != count || len(blocks) > maxBlocks || count <= maxBlocks && len(blocks) != count || blocks[len(blocks)-1].Segments != 1 {
			t.Fatalf("%d segments became %+v", count, blocks)
		}
	}
}

func TestUnknownLagIsNotZero(t *testing.T) {
	g := lag.Group{Age: lag.Unknown, Partitions: []lag.Partition{
		{Committed: 3, End: 10, Records: 7, Age: time.Minute}, {Committed: 3, End: lag.Unknown, Records: lag.Unknown, Age: lag.Unknown},
	}}
	if got, want := totalOf(g), (totalLag{Partitions: 2, Unmeasured: 1, Lag: 7}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if rows := offsetRows(g); *rows[0].LagSeconds != 60 || *rows[1].Committed != 3 ||
		rows[1] != (offsetRow{Committed: rows[1].Committed}) {
		t.Errorf("got %+v", rows)
	}
}

func FuzzAssignment(f *testing.F) {
	f.Add((&kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "t", Partitions: []int32{0, 1}}}}).AppendTo(nil))
	f.Add([]byte{0, 0, 0x7f, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, assignment []byte) {
		offsets := []offsetRow{{Topic: "t"}}
		member := memberRows(classic.Description{ProtocolType: classic.ConsumerProtocol, Members: []classic.Member{{Assignment: assignment}}}, offsets)[0]
		if offsets[0].Client != nil && (member.Partitions == nil || *member.Partitions == 0) {
			t.Errorf("a member without partitions reads one: %+v", member)
		}
	})
}
