package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/wire"
)

// connectTimeout ends the wait for an address that drops packets, well before --timeout would.
const connectTimeout = 5 * time.Second

// Route holds what it takes to connect to a cluster: its addresses, TLS and the login.
type Route struct {
	Seeds    []string
	Timeout  time.Duration
	clientID string
	security security.Client
}

func (r *Route) connect(ctx context.Context, address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: min(r.Timeout, connectTimeout)}).DialContext(ctx, "tcp", address)
}

func (r *Route) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := r.connect(ctx, address)
	if err != nil || r.security.TLS == nil {
		return conn, err
	}
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	return r.security.TLS.Handshake(ctx, conn, hostOf(address))
}

// Dial returns a connection that is ready for requests: after TLS and the login, if there are any.
func (r *Route) Dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := r.dial(ctx, address)
	if err != nil {
		return nil, err
	}
	return r.security.LogIn(ctx, conn, hostOf(address))
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address)
	return host
}

// Check makes sure that a seed answers, and that at least one of the addresses which it advertises leads to its cluster.
// A Kafka client would retry either failure until its time is up, and then not say why.
// Only that seed is kept, because a client would wait for one that is silent.
func (r *Route) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	seed, err := anyOf(ctx, r.Seeds, func(ctx context.Context, seed string) error {
		cluster, advertised, err := r.brokersAt(ctx, seed)
		if err != nil || len(advertised) == 0 || slices.Contains(advertised, seed) {
			return err
		}
		_, err = anyOf(ctx, advertised, func(ctx context.Context, address string) error { return r.checkAdvertised(ctx, address, cluster) })
		if err != nil {
			return fmt.Errorf("%s answers, but sends clients on to an address that does not reach it from here: %w; "+
				"correct advertised.listeners on the broker", seed, err)
		}
		return nil
	})
	if err == nil {
		r.Seeds = []string{seed}
	}
	return err
}

// checkAdvertised makes sure that an address leads to the cluster that gave it. Behind a tunnel or a published port,
// localhost:9092 may be another, whose topics a command would then delete.
func (r *Route) checkAdvertised(ctx context.Context, address, cluster string) error {
	conn, err := r.dial(ctx, address)
	if err != nil {
		return fmt.Errorf("%s (%s)", address, reason(err))
	}
	there, _, err := r.brokersOver(ctx, conn, address)
	if err == nil && there != cluster {
		return fmt.Errorf("%s (a broker of another cluster is there)", address)
	}
	return err
}

// anyOf tries the addresses at once, and returns one that works.
func anyOf(ctx context.Context, addresses []string, try func(ctx context.Context, address string) error) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	errs := make([]error, len(addresses))
	var tries sync.WaitGroup
	for i, address := range addresses {
		tries.Go(func() {
			if errs[i] = try(ctx, address); errs[i] == nil {
				cancel()
			}
		})
	}
	tries.Wait()
	if i := slices.Index(errs, nil); i >= 0 {
		return addresses[i], nil
	}
	return "", errors.Join(errs...)
}

// brokersAt asks seed for its cluster's id and the advertised addresses.
func (r *Route) brokersAt(ctx context.Context, seed string) (cluster string, addresses []string, err error) {
	conn, err := r.dial(ctx, seed)
	if err != nil {
		return "", nil, r.dialFailure(ctx, seed, err)
	}
	return r.brokersOver(ctx, conn, seed)
}

// brokersOver goes one step at a time, so that an error can name the step that failed. It closes conn.
func (r *Route) brokersOver(ctx context.Context, conn net.Conn, seed string) (cluster string, addresses []string, err error) {
	broker := r.clientOn(conn)
	defer broker.Close()
	// This needs no login, so no password goes to something that is not a broker.
	if _, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, broker); err != nil {
		return "", nil, r.apiVersionsFailure(ctx, seed, err)
	}
	if _, err := r.security.LogIn(ctx, conn, hostOf(seed)); err != nil {
		return "", nil, r.loginFailure(seed, err)
	}
	metadata, err := (&kmsg.MetadataRequest{Version: 4, Topics: []kmsg.MetadataRequestTopic{}}).RequestWith(ctx, broker)
	if err != nil {
		return "", nil, r.requestFailure(ctx, seed, err)
	}
	for _, b := range metadata.Brokers {
		addresses = append(addresses, net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port))))
	}
	slices.Sort(addresses)
	return *cmp.Or(metadata.ClusterID, new("")), addresses, nil
}

// clientOn returns a client that sends its requests over conn.
func (r *Route) clientOn(conn net.Conn) *wire.Client {
	dial := func(context.Context) (net.Conn, error) { return conn, nil }
	return wire.NewClient(wire.ClientOptions{Dial: dial, ClientID: r.clientID, Timeout: r.Timeout})
}
