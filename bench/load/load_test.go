package load_test

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/millrace-broker/millrace/bench/load"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// small returns a load of 40 batches of 10 records, on a broker of its own.
func small(t *testing.T) load.Options {
	t.Helper()
	broker, err := server.Start(t.Context(), server.Options{Settings: []string{"listeners=PLAINTEXT://127.0.0.1:0", "log.dirs=" + t.TempDir()}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := broker.Close(); err != nil {
			t.Error(err)
		}
	})
	o := load.Defaults()
	o.Brokers, o.BatchBytes, o.Partitions, o.Duration = []string{broker.Addr()}, 1200, 4, 0
	_, plainBytes := o.Batch()
	o.Bytes = 40 * int64(plainBytes)
	return o
}

func measure(ctx context.Context, o load.Options) (load.Result, error) {
	run, err := load.Prepare(ctx, o)
	if err != nil {
		return load.Result{}, err
	}
	defer run.Close()
	return run.Measure(ctx, nil)
}

func TestAnOrdinaryClientReadsWhatWasCounted(t *testing.T) {
	for name, change := range map[string]func(*load.Options){
		"flat out":          func(*load.Options) {},
		"idempotent":        func(o *load.Options) { o.Idempotent, o.Codec = true, batch.Zstd },
		"shared partitions": func(o *load.Options) { o.Idempotent, o.Connections = true, 8 },
		"no acks":           func(o *load.Options) { o.Acks = 0 },
		"paced":             func(o *load.Options) { o.Rate, o.InFlight = 2000, 1 },
		"end to end":        func(o *load.Options) { o.Mode = load.EndToEnd },
		"paced end to end":  func(o *load.Options) { o.Mode, o.Rate, o.Acks = load.EndToEnd, 2000, 0 },
	} {
		t.Run(name, func(t *testing.T) {
			o := small(t)
			change(&o)
			got, err := measure(t.Context(), o)
			if err != nil || got.Batches != 40 || got.Records != 400 || got.Bytes != o.Bytes {
				t.Fatalf("got %+v, %v", got, err)
			}
			if timed := got.Reply.P50 > 0; timed != (o.Acks != 0) || (got.Delivery.Max > 0) != (o.Mode == load.EndToEnd) {
				t.Errorf("got the times %+v and %+v", got.Reply, got.Delivery)
			}
			if o.Rate > 0 && got.Elapsed.Seconds() < float64(got.Requests-1)/o.Rate {
				t.Errorf("%d requests took only %v", got.Requests, got.Elapsed)
			}
			client, err := kgo.NewClient(kgo.SeedBrokers(o.Brokers...), kgo.ConsumeTopics(o.Topic))
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			for read := int64(0); read < got.Records; {
				fetches := client.PollFetches(ctx)
				if read += int64(fetches.NumRecords()); fetches.Err() != nil || read > got.Records {
					t.Fatalf("read %d records: %v", read, fetches.Err())
				}
			}
		})
	}
}

func TestFetchingGoesRoundTheTopic(t *testing.T) {
	o := small(t)
	reading := o
	reading.Mode, reading.Bytes = load.Fetch, 3*o.Bytes
	if _, err := measure(t.Context(), reading); err == nil || !strings.Contains(err.Error(), "produce to it first") {
		t.Errorf("without a topic: %v", err)
	}
	if _, err := measure(t.Context(), o); err != nil {
		t.Fatal(err)
	}
	if got, err := measure(t.Context(), reading); err != nil || got.Records != 1200 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestARefusalEndsTheRun(t *testing.T) {
	for _, rate := range []float64{0, 2000} {
		o := small(t)
		o.Mode, o.Rate, o.TopicSettings = load.EndToEnd, rate, map[string]string{"max.message.bytes": "100"}
		if _, err := measure(t.Context(), o); !errors.Is(err, kerr.MessageTooLarge) {
			t.Errorf("at rate %v: %v", rate, err)
		}
	}
}

// corrupting flips the last byte of each reply to a fetch.
type corrupting struct {
	net.Conn
	fetching bool
	left     int
}

func (c *corrupting) Write(p []byte) (int, error) {
	c.fetching = kmsg.Key(binary.BigEndian.Uint16(p[4:])) == kmsg.Fetch
	return c.Conn.Write(p)
}

func (c *corrupting) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.fetching && n > 0 {
		if c.left == 0 {
			c.left = 4 + int(binary.BigEndian.Uint32(p))
		}
		if c.left -= n; c.left == 0 {
			p[n-1] ^= 1
		}
	}
	return n, err
}

func TestDamageOnTheWayIsNoticed(t *testing.T) {
	o := small(t)
	if _, err := measure(t.Context(), o); err != nil {
		t.Fatal(err)
	}
	o.Mode, o.Dial = load.Fetch, func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := load.Defaults().Dial(ctx, address)
		return &corrupting{Conn: conn}, err
	}
	if _, err := measure(t.Context(), o); !errors.Is(err, batch.ErrCorrupt) {
		t.Errorf("got %v", err)
	}
}

func TestCancellingKeepsTheResult(t *testing.T) {
	o := small(t)
	o.Rate, o.Bytes, o.Duration = 0.01, 0, time.Hour
	run, err := load.Prepare(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	defer run.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	got, err := run.Measure(ctx, func(sofar load.Result) {
		if sofar.Requests > 0 {
			cancel()
		}
	})
	if err != nil || got.Requests != 1 {
		t.Errorf("got %+v, %v", got, err)
	}
}
