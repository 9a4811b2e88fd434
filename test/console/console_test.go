//go:build integration

package console_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

const (
	httpListener = "millrace.http.listener"
	scriptGroup  = `<script>console.error("group")</script>`
	scriptClient = `"><img src=x onerror="console.error('client')">`
	recordText   = "for-consumers-only"
)

func startBroker(t *testing.T) (broker *harness.Broker, origin string) {
	t.Helper()
	address := harness.FreeAddr(t)
	return harness.StartBroker(t, harness.Millrace, harness.Settings{
		httpListener: address, "offsets.topic.num.partitions": "2", "group.initial.rebalance.delay.ms": "0",
	}), "http://" + address
}

func orders(count int) (records []*kgo.Record) {
	for range count {
		records = append(records, &kgo.Record{Topic: "orders", Key: []byte(recordText), Value: []byte(strings.Repeat(recordText, 50))})
	}
	return records
}

func commit(t *testing.T, admin *kadm.Client, group string, offset int64) {
	t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset("orders", 0, offset, -1)
	harness.Eventually(t, "a commit", func() error { return admin.CommitAllOffsets(t.Context(), group, offsets) })
}

// fill leaves orders-0 with offsets 700 to 6,000 in several segments, and groups at various places in it.
func fill(t *testing.T, broker *harness.Broker) {
	t.Helper()
	broker.CreateTopic("orders", 3, 1, harness.Settings{"segment.bytes": "1048576"})
	broker.CreateTopic("page-views", 60, 1, nil)
	producer := broker.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(100_000))
	harness.Check(t, producer.ProduceSync(t.Context(), orders(6000)...).FirstErr())
	admin := kadm.NewClient(producer)
	var start kadm.Offsets
	start.AddOffset("orders", 0, 700, -1)
	deleted, err := admin.DeleteRecords(t.Context(), start)
	harness.Check(t, err)
	harness.Check(t, deleted.Error())
	for group, offset := range map[string]int64{"billing": 5800, "search-indexer": 2500, "warehouse": 6000, "zone\u202ereport\ufffd": 100, scriptGroup: 4000} {
		commit(t, admin, group, offset)
	}
	broker.Client(kgo.ClientID(scriptClient), kgo.ConsumerGroup(scriptGroup), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit())
}

// trickle produces to and consumes from a topic of its own until the test ends.
func trickle(t *testing.T, broker *harness.Broker) {
	t.Helper()
	broker.CreateTopic("payments", 1, 1, nil)
	client := broker.Client(kgo.DefaultProduceTopic("payments"), kgo.ConsumeTopics("payments"))
	ctx, stop := context.WithTimeout(t.Context(), 5*harness.Patience)
	var running sync.WaitGroup
	t.Cleanup(func() { stop(); running.Wait() })
	running.Go(func() {
		for pace := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-pace {
			client.ProduceSync(ctx, kgo.StringRecord(recordText))
			client.PollFetches(ctx)
		}
	})
}

func TestPages(t *testing.T) {
	t.Parallel()
	broker, origin := startBroker(t)
	b := openBrowser(t, origin, false)
	leave := func(name string) {
		t.Helper()
		b.inspect(name)
		if strings.Contains(b.text(), recordText) || evaluate[bool](b, `document.querySelector("main script, main img") !== null`) {
			t.Errorf("page %s shows a record, or has taken a name for markup: %s", name, b.text())
		}
	}

	b.follow("Groups")
	b.see("No groups here")
	b.follow("Topics")
	b.see("No topics yet")
	leave("empty")

	trickle(t, broker)
	fill(t, broker)
	b.see("4 topics", "orders Healthy 3 1", "__consumer_offsets")
	leave("topics")
	b.write("/VIEW")
	b.see("1 topic found")
	b.await(`document.activeElement.value === "VIEW"`)
	b.follow("page-views")
	b.see("1–50 of 60")
	b.follow("Next")
	b.see("51–60 of 60", "page-views-59")
	leave("topic")

	b.follow("Groups")
	b.see("5 groups", scriptGroup+" classic Stable 1 3 2,000", "billing classic Empty 0 1 200")
	b.follow("Lag")
	b.await(`document.querySelector("tbody a").textContent.startsWith("zone")`)
	leave("groups")
	b.follow(`zone\u{202e}report` + "\ufffd")
	b.see("orders-0 – 100 6,000", "No members")
	b.follow("Groups")
	b.follow(scriptGroup)
	b.see("orders-0 "+scriptClient+" 4,000 6,000 2,000", "127.0.0.1 3")
	leave("group")

	b.follow("orders-0")
	b.see("Log start 700", "High watermark 6,000", "billing at 5,800, lag 200", "Before the log start", "00000000000000000000.log")
	b.await(`document.querySelectorAll(".strip .segment").length >= 6`)
	places := evaluate[[]float64](b, `[".flag.start line", ...[3, 1, 2].map((n) => ".lanes li:nth-child(" + n + ") circle"), ".flag.mark line"]
		.map((mark) => document.querySelector(mark).getBoundingClientRect().x)`)
	if !slices.IsSorted(places) || places[0] == places[1] {
		t.Errorf("the log start, offsets 2500, 4000 and 5800, and the high watermark are drawn at %v", places)
	}
	leave("partition")

	b.follow("Overview")
	b.see("Partitions 66", "Under-replicated 0", "ControllerThis broker", "PLAINTEXT://"+broker.Addr())
	b.await(`[...document.querySelectorAll(".chart dd")].filter((dd) => /^[1-9].*s$/.test(dd.textContent)).length === 7`)
	b.await(`[...document.querySelectorAll(".chart .line")].filter((line) => line.getAttribute("d").includes("L")).length === 7`)
	leave("overview")

	percentiles := evaluate[[]float64](b, `import("./assets/traffic.js").then(({quantile}) => [0.25, 0.625, 1].map((q) => quantile(q, [2, 4], [2, 1, 1])))`)
	if want := []float64{1, 3, 4}; !slices.Equal(percentiles, want) {
		t.Errorf("got percentiles %v, want %v", percentiles, want)
	}
}

func TestFaults(t *testing.T) {
	t.Parallel()
	broker, origin := startBroker(t)
	broker.CreateTopic("orders", 1, 1, nil)
	harness.Check(t, broker.Client().ProduceSync(t.Context(), orders(1)...).FirstErr())
	broker.Stop()
	harness.Check(t, os.WriteFile(filepath.Join(broker.LogDir(), "orders-0", "millrace-incomplete"), nil, 0o600))
	broker.Start()
	b := openBrowser(t, origin, false)
	b.see("Degraded", "Faults on broker", "incomplete", "orders-0", "no other replica has the records")
	b.inspect("faults")
}

// A real recovery is over before a browser can look, so a proxy answers for the broker during it.
func TestRecoveryAndDisconnection(t *testing.T) {
	t.Parallel()
	broker, origin := startBroker(t)
	target, err := url.Parse(origin)
	harness.Check(t, err)
	relay := httputil.NewSingleHostReverseProxy(target)
	relay.ErrorLog = log.New(t.Output(), "", 0)
	forward := http.StripPrefix("/kafka", relay)
	var recovered atomic.Bool
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/kafka/data/status" || recovered.Load() {
			forward.ServeHTTP(w, r)
			return
		}
		fmt.Fprint(w, `{"state": "RecoveringFromUncleanShutdown", "loading": {"logs": 1200, "logsLoaded": 450, "segmentsRecovered": 31}}`)
	}))
	t.Cleanup(proxy.Close)

	b := openBrowser(t, proxy.URL+"/kafka", true)
	b.see("Recovering after an unclean shutdown", "450 of 1,200 logs loaded, 31 segments recovered")
	b.inspect("recovering")
	recovered.Store(true)
	b.visit("#/topic?topic=absent")
	b.see("There is no such topic")
	b.visit("#/nowhere")
	b.see("There is no such page")
	b.follow("Overview")
	b.see("Running", "Topics 0")
	b.do(chromedp.Click(chromedp.ID("pause")))
	b.see("Paused")
	b.do(chromedp.KeyEvent("\r"))
	b.see("Running")

	broker.Kill()
	b.see("Disconnected", "What you see is from", "Topics 0")
	b.inspect("disconnected")
	broker.Start()
	b.see("Running")
	b.await(`!document.querySelector("#alert p, .stale")`)
}

func TestCluster(t *testing.T) {
	t.Parallel()
	zk := harness.StartZooKeeper(t)
	brokers := harness.StartCluster(t, zk, harness.Settings{"offsets.topic.num.partitions": "2"}, harness.Millrace, harness.Millrace)
	brokers[0].CreateTopic("orders", 2, 2, nil)
	brokers[0].CreateTopic("scratch", 2, 1, nil)
	admin := kadm.NewClient(brokers[0].Client())
	commit(t, admin, "a", 0) // the two ids hash to different partitions
	commit(t, admin, "b", 0)
	topics, err := admin.ListTopics(t.Context(), "scratch")
	harness.Check(t, err)
	elsewhere := 0
	if topics["scratch"].Partitions[0].Leader == 1 {
		elsewhere = 1
	}

	b := openBrowser(t, brokers[0].HTTPOrigin(), false)
	b.follow("Groups")
	b.see("1 group coordinated by broker 1", "Other brokers coordinate")
	b.visit("#/group?id=" + map[string]string{"a": "b", "b": "a"}[evaluate[string](b, `document.querySelector("tbody a").textContent`)])
	b.see("Broker 1 does not coordinate this group", "the console of broker 2")
	b.visit("#/topic?topic=scratch")
	b.see("Not here", "holds no log for 1 of these partitions")
	b.follow(fmt.Sprint("scratch-", elsewhere))
	b.see("Broker 1 is not a replica of this partition", "its leader, broker 2")
	b.inspect("elsewhere")

	brokers[1].Stop()
	b.follow("Overview")
	b.see("Brokers 1 of 2", "Under-replicated 4", "Offline 1", "Down")
	b.inspect("degraded")
	b.follow("Topics")
	b.follow("orders")
	b.see("2 under-replicated", "2 (offline)")
	b.inspect("degraded-topic")
}

func TestLogin(t *testing.T) {
	t.Parallel()
	address := harness.FreeAddr(t)
	broker := harness.NewBroker(t, harness.Millrace, harness.Settings{
		httpListener: address, "authorizer.class.name": "kafka.security.authorizer.AclAuthorizer",
		"super.users": "User:ann", "allow.everyone.if.no.acl.found": "true", "sasl.enabled.mechanisms": "PLAIN",
		"listener.name.sasl_plaintext.plain.sasl.jaas.config": "org.apache.kafka.common.security.plain.PlainLoginModule " +
			`required user_ann="secret";`,
	})
	broker.Settings["listeners"] = "PLAINTEXT://" + broker.Addr() + ",SASL_PLAINTEXT://127.0.0.1:0"
	broker.Start()
	broker.CreateTopic("menu", 1, 1, nil)
	broker.CreateTopic("salaries", 1, 1, nil)
	onlyAnn := kadm.NewACLs().Allow("User:ann").AllowHosts().Topics("salaries").
		ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpDescribe)
	_, err := kadm.NewClient(broker.Client()).CreateACLs(t.Context(), onlyAnn)
	harness.Check(t, err)

	b := openBrowser(t, "http://"+address, true)
	b.follow("Topics")
	b.see("1 topic.", "menu", "User:ANONYMOUS may describe")
	b.inspect("anonymous")

	b.answerLogin("ann", "secret")
	b.load("Log in")
	b.see("User:ann may describe", "PLAINTEXT://"+broker.Addr())
	b.follow("Topics")
	b.see("2 topics", "salaries")
	b.inspect("logged-in")
}
