//go:build integration

// Package swap puts Millrace in the place of Apache Kafka 3.9, or of its own earlier
// release, and takes it out again, as docs/migration.md tells users to.
package swap

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

const (
	aclAuthorizer      = "kafka.security.authorizer.AclAuthorizer"
	longestTransaction = 15 * time.Minute // that brokers allow
)

// program is something that can run on a broker's files.
type program struct {
	name   string
	kind   harness.Program
	binary string
}

var (
	millrace = program{name: "Millrace", kind: harness.Millrace}
	kafka3   = program{name: "Kafka", kind: harness.Kafka}
)

func earlierRelease(t *testing.T) program {
	t.Helper()
	return program{name: "the earlier release", kind: harness.Millrace, binary: harness.EarlierBinary(t)}
}

func (p program) installOn(b *harness.Broker) { b.Program, b.Binary = p.kind, p.binary }

// access is how one user reaches the brokers.
type access struct {
	t       *testing.T
	seeds   []string
	options []kgo.Opt
	tls     *tls.Config // nil for none
}

// dial reports a broker that is down as a connection that broke. franz-go retries that, but fails
// a call after two refusals by the same broker, which it can pick twice at random.
func (a access) dial(ctx context.Context, network, addr string) (conn net.Conn, err error) {
	if a.tls != nil {
		conn, err = (&tls.Dialer{Config: a.tls}).DialContext(ctx, network, addr)
	} else {
		conn, err = new(net.Dialer).DialContext(ctx, network, addr)
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		err = &net.OpError{Op: "dial", Net: network, Err: net.ErrClosed} // a failed dial still makes it look for the new coordinator
	}
	return conn, err
}

// settings make a client quick to notice a change, and have it take a connection that closes at once for a restart.
func (a access) settings() []kgo.Opt {
	return append([]kgo.Opt{
		kgo.SeedBrokers(a.seeds...), kgo.AlwaysRetryEOF(), kgo.MetadataMinAge(pace),
		kgo.RetryBackoffFn(func(int) time.Duration { return pace }), kgo.RequestRetries(int(harness.Patience / pace)),
		kgo.RetryTimeout(harness.Patience), kgo.Dialer(a.dial),
	}, a.options...)
}

// client is closed when the test ends.
func (a access) client(options ...kgo.Opt) *kgo.Client {
	a.t.Helper()
	return harness.NewClient(a.t, a.seeds, append(a.settings(), options...)...)
}

// eventually repeats a task until it succeeds, each time with a client that has cached nothing.
func (a access) eventually(what string, task func(context.Context, *kgo.Client) error) {
	a.t.Helper()
	harness.Eventually(a.t, what, func() error {
		client := a.client(harness.ByName())
		defer client.Close()
		ctx, cancel := context.WithTimeout(a.t.Context(), 30*time.Second)
		defer cancel()
		return task(ctx, client)
	})
}

// once is for a task that must succeed the first time.
func (a access) once(what string, task func(context.Context, *kadm.Client) error) {
	a.t.Helper()
	client := a.client()
	defer client.Close()
	if err := task(patient(a.t), kadm.NewClient(client)); err != nil {
		a.t.Fatalf("%s: %v", what, err)
	}
}

func patient(t *testing.T) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	return ctx
}

func (a access) createTopic(topic string, partitions int32, factor int16, settings harness.Settings) {
	a.t.Helper()
	configs := map[string]*string{}
	for key, value := range settings {
		configs[key] = &value
	}
	a.once("creating "+topic, func(ctx context.Context, admin *kadm.Client) error {
		_, err := admin.CreateTopic(ctx, partitions, factor, configs, topic)
		return err
	})
}

func (a access) createACLs(acls *kadm.ACLBuilder) {
	a.t.Helper()
	a.once("creating ACLs", func(ctx context.Context, admin *kadm.Client) error {
		results, err := admin.CreateACLs(ctx, acls.AllowHosts("*"))
		for _, result := range results {
			err = errors.Join(err, result.Err)
		}
		return err
	})
}

func (a access) deleteRecords(topic string, below int64) {
	a.t.Helper()
	a.once("deleting records of "+topic, func(ctx context.Context, admin *kadm.Client) error {
		var start kadm.Offsets
		start.AddOffset(topic, 0, below, -1)
		deleted, err := admin.DeleteRecords(ctx, start)
		return errors.Join(err, deleted.Error())
	})
}

func wantError(got, want error) error {
	if !errors.Is(got, want) {
		return fmt.Errorf("got %v, want %v", got, want) //nolint:errorlint // got may be nil
	}
	return nil
}
