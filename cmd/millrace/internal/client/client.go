// Package client connects commands to a cluster over the Kafka protocol, and says in plain words why that failed.
package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Client is a connection to a cluster.
type Client struct {
	*kgo.Client
	Admin *kadm.Client
	route *Route
	wrap  func(net.Conn) net.Conn // nil, or what each connection passes through

	mu       sync.Mutex
	failures map[string]error // by address, for brokers whose last dial failed
}

// Connect returns a client once the cluster has answered. The caller closes it.
func (f *Flags) Connect(cmd *cobra.Command, options ...kgo.Opt) (*Client, error) {
	route, err := f.Route(cmd)
	if err != nil {
		return nil, err
	}
	if err := route.Check(cmd.Context()); err != nil {
		return nil, err
	}
	return route.open(nil, options)
}

// WithOptions returns a second client of the same cluster, for options that depend on what the first has learned.
func (c *Client) WithOptions(options ...kgo.Opt) (*Client, error) { return c.route.open(nil, options) }

// WithConns is [Client.WithOptions] for a client whose connections pass through wrap, above TLS.
func (c *Client) WithConns(wrap func(net.Conn) net.Conn, options ...kgo.Opt) (*Client, error) {
	return c.route.open(wrap, options)
}

func (r *Route) open(wrap func(net.Conn) net.Conn, options []kgo.Opt) (_ *Client, err error) {
	c := &Client{route: r, wrap: wrap, failures: make(map[string]error)}
	common := []kgo.Opt{
		kgo.SeedBrokers(r.Seeds...), kgo.ClientID(r.clientID), kgo.Dialer(c.dial), kgo.DisableClientMetrics(),
		kgo.RetryTimeout(r.Timeout), kgo.RequestTimeoutOverhead(min(r.Timeout, 15*time.Minute)),
		kgo.MetadataMinAge(100 * time.Millisecond), // which is also how long kadm trusts what it has read
	}
	if r.security.Login != nil {
		common = append(common, kgo.SASL(r.security.Login))
	}
	if c.Client, err = kgo.NewClient(append(common, options...)...); err != nil {
		return nil, err
	}
	c.Admin = kadm.NewClient(c.Client)
	c.Admin.SetTimeoutMillis(int32(min(r.Timeout, time.Hour).Milliseconds()))
	return c, nil
}

func (c *Client) dial(ctx context.Context, _, address string) (net.Conn, error) {
	conn, err := c.route.dial(ctx, address)
	if err == nil && c.wrap != nil {
		conn = c.wrap(conn)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		delete(c.failures, address)
	} else if ctx.Err() == nil && address != "" {
		c.failures[address] = err
	}
	return conn, err
}

// Timeout returns --timeout.
func (c *Client) Timeout() time.Duration { return c.route.Timeout }

// LogsInWith reports whether the client logs in with the SASL mechanism of that name.
func (c *Client) LogsInWith(mechanism string) bool {
	return c.route.security.Login != nil && c.route.security.Login.Name() == mechanism
}

// WithTimeout returns a context that ends after --timeout, for one step of a command that runs long.
func (c *Client) WithTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, c.route.Timeout)
}

// Unreachable describes the brokers that could not be dialled when that was last tried, or returns nil.
func (c *Client) Unreachable() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var errs []error
	for _, address := range slices.Sorted(maps.Keys(c.failures)) {
		errs = append(errs, fmt.Errorf("cannot reach the broker at %s: %s", address, reason(c.failures[address])))
	}
	return errors.Join(errs...)
}

// Explain adds to an error what the client knows of its cause. Nil stays nil.
func (c *Client) Explain(err error) error {
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, kgo.ErrRecordTimeout) {
		late := fmt.Sprintf("the cluster did not answer within %v (--timeout)", c.route.Timeout)
		text := strings.NewReplacer(context.DeadlineExceeded.Error(), late, kgo.ErrRecordTimeout.Error(), late).Replace(err.Error())
		return errors.Join(errors.New(text), c.Unreachable())
	}
	if _, network := errors.AsType[*net.OpError](err); network {
		return errors.Join(err, c.Unreachable())
	}
	return err
}
