package node

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

// statusUnder asks the broker's HTTP listener for path, under the given host name.
func (b *testBroker) statusUnder(host, path string) int {
	b.t.Helper()
	request, err := http.NewRequestWithContext(b.t.Context(), http.MethodGet, "http://"+b.HTTPAddr()+path, nil)
	must(b.t, err)
	request.Host, request.Close = host, true
	response, err := new(http.Transport).RoundTrip(request)
	must(b.t, err)
	must(b.t, response.Body.Close())
	return response.StatusCode
}

func (b *testBroker) awaitConsole(path string, parts ...string) {
	b.t.Helper()
	for _, part := range parts {
		eventually(b.t, fmt.Sprintf("%s to hold %s", path, part), func() bool {
			_, body := httpGet(b.t, b.HTTPAddr(), path)
			return strings.Contains(body, part)
		})
	}
}

func TestConsoleAnswersOnlyUnderTheBrokersNames(t *testing.T) {
	b := startBroker(t, withHTTP, "advertised.listeners=PLAINTEXT://kafka-1.test:9092", "millrace.console.hosts= Console.test , ops.test:8443")
	for host, want := range map[string]int{"kafka-1.test:9404": 200, "console.test": 200, "ops.test": 200, "other.test": 403} {
		code := b.statusUnder(host, "/data/overview")
		wantEqual(t, "status under the name "+host, code, want)
	}
	for _, path := range []string{"/metrics", "/healthz", "/readyz"} {
		code := b.statusUnder("other.test", path)
		wantEqual(t, "status of "+path, code, 200)
	}
}

func TestConsoleHostsMustBeNames(t *testing.T) {
	for _, hosts := range []string{"*", "https://console.test", "a.test b.test", ":80"} {
		if err := newBroker(t, "millrace.console.hosts="+hosts).tryStart(); err == nil || !strings.Contains(err.Error(), "list of host names") {
			t.Errorf("%q: got %v", hosts, err)
		}
	}
}

func TestConsoleCanBeTurnedOff(t *testing.T) {
	b := startBroker(t, withHTTP, "millrace.console.enable=false")
	for path, want := range map[string]int{"/": 404, "/data/topics": 404, "/metrics": 200, "/readyz": 200} {
		code, _ := httpGet(t, b.HTTPAddr(), path)
		wantEqual(t, "status of "+path, code, want)
	}
}

func TestConsoleSearchesSortsAndPages(t *testing.T) {
	b := startGroupBroker(t, withHTTP)
	b.createTopic("Wide", 51)
	mustProduce(t, b.connect(), "Wide", 0, "a", "b", "c")
	for i := range 51 {
		b.groupClient(fmt.Sprintf("g%02d", i)).commit("Wide", int64(3-i/50*2))
	}
	b.awaitConsole("/data/topics?q=+wID", `"name":"Wide"`, `"total":1,`)
	b.awaitConsole("/data/topics?sort=partitions", `{"rows":[{"partitions":51,`)
	b.awaitConsole("/data/topics?only=trouble", `"total":0,`)
	b.awaitConsole("/data/topic?topic=Wide&page=2", `"rows":[{"index":50,`)
	b.awaitConsole("/data/groups?page=2", `"rows":[{"id":"g50"`, `"total":51,`, `"groupsElsewhere":false`)
	b.awaitConsole("/data/groups?sort=lag", `"rows":[{"id":"g50"`, `"lag":2,`)
	b.awaitConsole("/data/partition?topic=Wide&index=0&readers=6", `"rows":[{"id":"g50","escapedId":"g50","committed":1,"lag":2}]`)
	for _, path := range []string{
		"topic", "topic?topic=wide", "partition?topic=Wide", "partition?topic=Wide&index=51", "partition?topic=Wide&index=4294967296", "group?id=g51", "group?id=%zz",
	} {
		code, _ := httpGet(t, b.HTTPAddr(), "/data/"+path)
		wantEqual(t, "status of "+path, code, 404)
	}
}

func TestConsoleDoesNotCallATopicWithADamagedReplicaHealthy(t *testing.T) {
	b := placeAlone(t)
	b.rot("second")
	b.scrubNow()
	b.awaitConsole("/data/topics?only=trouble", `"underReplicated":0,"damaged":1`, `"total":1,`)
	b.awaitConsole("/data/topic?only=trouble&topic="+placed.Topic, `"damagedOn":1`, `"total":1,`)
}
