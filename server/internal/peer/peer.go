// Package peer links a broker to the other brokers, and to itself.
//
// A broker's requests to itself reach its handlers in process, because its
// advertised address may not be reachable from where it runs.
package peer

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// Link sends requests to one broker, at the version that each carries. It
// dials again by itself after a failure, and is safe for concurrent use.
type Link interface {
	kmsg.Requestor
	Close()
}

// Address is where a broker listens.
type Address struct {
	ID   int32
	Host string
	Port int32
}

// Network makes links.
type Network struct {
	Self int32
	// Listener is the inter-broker listener.
	Listener string
	// AskVersions has links ask which requests a broker serves, where the protocol leaves that open.
	AskVersions bool
	// These bound a connection's set-up, unless 0, and the requests of the controller, of a fetcher and of anyone else.
	SetupTimeout, ControlTimeout, FetchTimeout, RequestTimeout time.Duration
	FetchBufferBytes                                           int

	Metadata *metadata.Cache
	// Local answers this broker's requests to itself.
	Local    kmsg.Requestor
	Security *security.Listeners
	// Dial, if set, makes every link, also those to this broker.
	Dial func(to Address) Link
}

// Control returns the link on which the controller instructs a broker.
func (n *Network) Control(to Address, listener string) Link {
	return n.connect(to, listener, "controller-"+strconv.Itoa(int(n.Self)), n.ControlTimeout)
}

// Leader returns the link of a replica fetcher. A response's records are valid
// only until the next request.
func (n *Network) Leader(to Address, clientID string) Link {
	if n.Dial != nil {
		return n.Dial(to)
	}
	return wire.NewClient(wire.ClientOptions{
		Dial: n.dialer(to, n.Listener, n.FetchBufferBytes), ClientID: clientID,
		Timeout: n.FetchTimeout, ReuseBuffer: true,
	})
}

// Broker returns a link to a broker's inter-broker listener, wherever the controller last said it is.
func (n *Network) Broker(id int32) Link {
	return &routed{network: n, listener: n.Listener, choose: func() int32 { return id }}
}

// Controller returns a link to the given listener of whichever broker is the controller.
func (n *Network) Controller(listener string) Link {
	return &routed{network: n, listener: listener, choose: n.Metadata.Controller}
}

func (n *Network) connect(to Address, listener, clientID string, timeout time.Duration) Link {
	if n.Dial != nil {
		return n.Dial(to)
	}
	if to.ID == n.Self {
		return local{n}
	}
	return wire.NewClient(wire.ClientOptions{
		Dial: n.dialer(to, listener, 0), ClientID: clientID, Timeout: timeout, AskVersions: n.AskVersions,
	})
}

func (n *Network) dialer(to Address, listener string, receiveBufferBytes int) func(context.Context) (net.Conn, error) {
	address := net.JoinHostPort(to.Host, strconv.Itoa(int(to.Port)))
	return func(ctx context.Context) (net.Conn, error) {
		if n.SetupTimeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, n.SetupTimeout)
			defer cancel()
		}
		conn, err := dialTCP(ctx, address, receiveBufferBytes)
		if err != nil {
			return nil, err
		}
		return n.Security.Get(listener).Connect(ctx, conn, to.Host)
	}
}

// dialTCP sizes the buffer before it connects, as TCP agrees on its window in the handshake.
func dialTCP(ctx context.Context, address string, receiveBufferBytes int) (net.Conn, error) {
	var dialer net.Dialer
	if receiveBufferBytes > 0 {
		dialer.Control = func(_, _ string, raw syscall.RawConn) error {
			return raw.Control(func(fd uintptr) { // if that fails, the kernel's own size works too
				_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, receiveBufferBytes)
			})
		}
	}
	return dialer.DialContext(ctx, "tcp", address)
}

type local struct{ network *Network }

func (l local) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	return l.network.Local.Request(ctx, req)
}

func (local) Close() {}

// Unreachable returns a link that fails every request, to a broker that lacks the listener.
func Unreachable(broker int32, listener string) Link {
	return unreachable{fmt.Errorf("broker %d has no listener %s", broker, listener)}
}

type unreachable struct{ err error }

func (u unreachable) Request(context.Context, kmsg.Request) (kmsg.Response, error) { return nil, u.err }

func (unreachable) Close() {}
