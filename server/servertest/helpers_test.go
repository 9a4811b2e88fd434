package servertest

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func (c *Cluster) client(options ...kgo.Opt) *kgo.Client {
	c.tb.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(c.Addrs()...), kgo.MetadataMinAge(10 * time.Millisecond), kgo.ProducerLinger(0),
		kgo.RetryBackoffFn(func(int) time.Duration { return 5 * time.Millisecond }),
	}, options...)...)
	must(c.tb, err)
	c.tb.Cleanup(client.Close)
	return client
}

func produce(tb testing.TB, client *kgo.Client, topic string) (offset int64, err error) {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), patience)
	defer cancel()
	record, err := client.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte("value")}).First()
	return record.Offset, err
}

func produceAt(tb testing.TB, client *kgo.Client, topic string, want int64) {
	tb.Helper()
	if offset, err := produce(tb, client, topic); err != nil || offset != want {
		tb.Fatalf("produced at %d, not %d: %v", offset, want, err)
	}
}

// doomed is a test that is expected to fail.
type doomed struct {
	testing.TB
	failure string
}

func (d *doomed) Fatalf(format string, args ...any) {
	d.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func wantFailure(t *testing.T, want string, run func(testing.TB)) {
	t.Helper()
	d, done := &doomed{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		run(d)
	}()
	<-done
	if !strings.Contains(d.failure, want) {
		t.Errorf("the test failed with %q, which lacks %q", d.failure, want)
	}
}
