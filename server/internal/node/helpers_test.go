package node

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/wire"
)

// testPatience is how long a test waits for something that should happen at once.
const testPatience = 30 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// logBuffer is a broker's log, for tests to search.
type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// testBroker is a broker that a test can stop and start again on the same directory.
type testBroker struct {
	*Broker
	t        testing.TB
	dir      string
	settings []string
	logged   *logBuffer // of the current life
	disk     vfs.FS     // nil for the machine's

	tree    *embedded.Tree // shared by a cluster; nil for a lone broker
	session *embedded.Conn
}

func newBroker(tb testing.TB, settings ...string) *testBroker {
	tb.Helper()
	b := &testBroker{t: tb, dir: tb.TempDir(), settings: settings, logged: &logBuffer{}}
	tb.Cleanup(func() {
		if b.Broker != nil {
			_ = b.Close() // a test that cares has called stop
		}
		if text := b.logged.String(); tb.Failed() {
			tb.Logf("broker log:\n%s", text[max(0, len(text)-8000):])
		}
	})
	return b
}

// startBroker runs a lone broker on its embedded store.
func startBroker(tb testing.TB, settings ...string) *testBroker {
	tb.Helper()
	b := newBroker(tb, settings...)
	b.start()
	return b
}

func (b *testBroker) tryStart() (err error) {
	b.logged = &logBuffer{}
	options := Options{
		Sources: config.Sources{Overrides: slices.Concat([]string{
			"listeners=PLAINTEXT://127.0.0.1:0", "log.dirs=" + b.dir, "group.initial.rebalance.delay.ms=0",
			"offsets.topic.num.partitions=3", "transaction.state.log.num.partitions=3",
		}, b.settings)},
		Disk:   b.disk,
		Logger: slog.New(slog.NewTextHandler(b.logged, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	if b.tree != nil {
		b.session = b.tree.Connect()
		options.Store = b.session
	}
	b.Broker, err = Start(b.t.Context(), options)
	return err
}

func (b *testBroker) start() {
	b.t.Helper()
	must(b.t, b.tryStart())
}

func (b *testBroker) stop() {
	b.t.Helper()
	must(b.t, b.Close())
}

// crash stops the broker without a hand-over, and leaves its directory as a kill would have.
func (b *testBroker) crash() {
	b.t.Helper()
	var image string
	eventually(b.t, "a copy of the directory with no file vanishing meanwhile", func() bool {
		image = filepath.Join(b.t.TempDir(), "image")
		return os.CopyFS(image, os.DirFS(b.dir)) == nil
	})
	b.Broker.stop(fmt.Errorf("crashed by %s", b.t.Name()))
	<-b.Done()
	b.dir = image
}

func (b *testBroker) awaitLog(text string) {
	b.t.Helper()
	eventually(b.t, "the log line "+text, func() bool { return strings.Contains(b.logged.String(), text) })
}

// connect opens a connection on which requests go out at the version that they carry.
func (b *testBroker) connect() *wire.Client {
	address := b.Addr()
	client := wire.NewClient(wire.ClientOptions{
		Dial:     func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "tcp", address) },
		ClientID: "test", Timeout: testPatience,
	})
	b.t.Cleanup(client.Close)
	return client
}

func (b *testBroker) client(options ...kgo.Opt) *kgo.Client {
	b.t.Helper()
	return newClient(b.t, []string{b.Addr()}, options)
}

func newClient(tb testing.TB, seeds []string, options []kgo.Opt) *kgo.Client {
	tb.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(seeds...), kgo.MetadataMinAge(10 * time.Millisecond), kgo.FetchMaxWait(100 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }),
	}, options...)...)
	must(tb, err)
	tb.Cleanup(client.Close)
	return client
}

// testCluster is brokers 1 to n, on one store in memory.
type testCluster []*testBroker

func startCluster(tb testing.TB, size int, settings ...string) (cluster testCluster) {
	tb.Helper()
	tree := embedded.InMemory()
	tb.Cleanup(func() { must(tb, tree.Close()) })
	for id := 1; id <= size; id++ {
		b := newBroker(tb, slices.Concat([]string{
			fmt.Sprint("broker.id=", id), "zookeeper.connect=127.0.0.1:1", // never dialled: the shared store stands in
			"controlled.shutdown.max.retries=1", fmt.Sprint("offsets.topic.replication.factor=", min(size, 3)),
			fmt.Sprint("transaction.state.log.replication.factor=", min(size, 3)), fmt.Sprint("transaction.state.log.min.isr=", min(size, 2)),
		}, settings)...)
		b.tree = tree
		b.start()
		cluster = append(cluster, b)
	}
	for _, b := range cluster {
		eventually(tb, "every broker to know the others", func() bool { return len(b.cluster.Brokers()) == size })
	}
	return cluster
}

func (c testCluster) running() testCluster {
	return slices.DeleteFunc(slices.Clone(c), func(b *testBroker) bool { return b.State() != RunningAsBroker })
}

func (c testCluster) client(options ...kgo.Opt) *kgo.Client {
	var seeds []string
	for _, b := range c.running() {
		seeds = append(seeds, b.Addr())
	}
	return newClient(c[0].t, seeds, options)
}

func (c testCluster) controller() (found *testBroker) {
	eventually(c[0].t, "a controller", func() bool {
		for _, b := range c.running() {
			if b.controller.Active() {
				found = b
			}
		}
		return found != nil
	})
	return found
}

// createTopic returns once every running broker knows the topic. Settings are key=value.
func (c testCluster) createTopic(name string, partitions int32, factor int16, settings ...string) {
	tb := c[0].t
	tb.Helper()
	created := createTopics(tb, c.controller().connect(), topicSpec(name, partitions, factor, settings...))[0]
	if created.ErrorCode != 0 {
		tb.Fatalf("create %s: error %d, %v", name, created.ErrorCode, deref(created.ErrorMessage))
	}
	for _, b := range c.running() {
		eventually(tb, "the topic to be known", func() bool { return b.cluster.Partition(kafka.Partition{Topic: name, Index: partitions - 1}) != nil })
	}
}

func (b *testBroker) createTopic(name string, partitions int32, settings ...string) {
	b.t.Helper()
	testCluster{b}.createTopic(name, partitions, 1, settings...)
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(testPatience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting for %s", what)
		}
	}
}

func deref(text *string) string {
	if text == nil {
		return "<null>"
	}
	return *text
}

// ask sends a request at the given version, and returns its response.
func ask[Resp kmsg.Response](tb testing.TB, to kmsg.Requestor, version int16, req kmsg.Request) Resp {
	tb.Helper()
	req.SetVersion(version)
	resp, err := to.Request(tb.Context(), req)
	must(tb, err)
	typed, _ := resp.(Resp)
	return typed
}
