package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/sched"
)

const (
	listingMetadataVersion = 4
	// The controller's broker is asked again after a pause that doubles between these.
	firstListingPause, longestListingPause = time.Millisecond, time.Second
)

// AwaitAnnounced returns once the broker knows its cluster, and the controller would place replicas on it.
// It waits long enough for a dead controller to be replaced.
func (b *Broker) AwaitAnnounced(ctx context.Context) error {
	wait, cancel := context.WithTimeout(ctx, b.membership.patience())
	defer cancel()
	defer context.AfterFunc(b.stopping, cancel)()
	err := b.cluster.Await(wait, func() bool { return b.cluster.Broker(b.id) != nil })
	if err != nil {
		err = errors.New("no controller has reached it; check that the other brokers can connect to its advertised.listeners, and log in")
	} else {
		err = b.awaitListed(wait)
	}
	if err == nil {
		return nil
	}
	return cmp.Or(ctx.Err(), context.Cause(b.stopping), fmt.Errorf("broker %d cannot be used after %v: %w", b.id, b.membership.patience(), err))
}

// awaitListed waits for the controller's broker, which creates the topics and may hear of this one later than it does itself.
func (b *Broker) awaitListed(ctx context.Context) error {
	link := b.peers.Controller(b.settings.InterBrokerListener())
	defer link.Close()
	req := &kmsg.MetadataRequest{Version: listingMetadataVersion, Topics: []kmsg.MetadataRequestTopic{}}
	isSelf := func(listed kmsg.MetadataResponseBroker) bool { return listed.NodeID == b.id }
	for pause := firstListingPause; ; pause = min(2*pause, longestListingPause) {
		resp, err := req.RequestWith(ctx, link)
		if err == nil && slices.ContainsFunc(resp.Brokers, isSelf) {
			return nil
		}
		if sched.Sleep(ctx, pause) != nil {
			return fmt.Errorf("asking the controller for its brokers: %w", cmp.Or(err, errors.New("this one is not among them")))
		}
	}
}

// ListenerAddr returns the address to which the named listener is bound, as host:port, or "" if there is none.
func (b *Broker) ListenerAddr(name string) string {
	if addr := b.sockets.Addr(strings.ToUpper(name)); addr.IsValid() {
		return addr.String()
	}
	return ""
}

// Disconnect closes the listeners and their connections, and sends no further reply.
func (b *Broker) Disconnect() { b.sockets.Close() }

// Abort stops the broker as a fault does, without handing its partitions to others. It returns Err.
func (b *Broker) Abort(cause error) error {
	b.stop(cause)
	<-b.done
	return b.err
}
