package peer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// routed looks its broker up for each request.
type routed struct {
	network  *Network
	listener string
	choose   func() int32

	mu      sync.Mutex // guards the fields below
	address Address
	link    Link
	closed  bool
}

func (r *routed) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	link, address, err := r.route()
	if err != nil {
		return nil, err
	}
	// A broker that hangs is given up as soon as another has taken its place.
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		_ = r.network.Metadata.Await(ctx, func() bool { now, _ := r.lookUp(); return now != address })
		cancel()
	})
	defer watcher.Wait()
	defer cancel()
	return link.Request(ctx, req)
}

func (r *routed) lookUp() (Address, error) {
	id := r.choose()
	if id == r.network.Self {
		return Address{ID: id}, nil
	}
	if id == metadata.NoBroker {
		return Address{}, errors.New("no controller is known")
	}
	endpoint, found := r.network.Metadata.Broker(id).Endpoint(r.listener)
	if !found {
		return Address{}, fmt.Errorf("broker %d is not known to be live with a listener %s", id, r.listener)
	}
	return Address{id, endpoint.Host, endpoint.Port}, nil
}

func (r *routed) route() (Link, Address, error) {
	address, err := r.lookUp()
	if err != nil {
		return nil, address, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, address, net.ErrClosed
	}
	if r.link == nil || r.address != address {
		if r.link != nil {
			r.link.Close()
		}
		clientID := "broker-" + strconv.Itoa(int(r.network.Self))
		r.address = address
		r.link = r.network.connect(address, r.listener, clientID, r.network.RequestTimeout)
	}
	return r.link, address, nil
}

func (r *routed) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	if r.link != nil {
		r.link.Close()
	}
}
