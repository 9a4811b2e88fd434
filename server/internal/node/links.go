package node

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/controller"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/peer"
)

func (b *Broker) newPeers() *peer.Network {
	s := b.settings
	return &peer.Network{
		Self: b.id, Metadata: b.cluster, Local: ownHandlers{b}, Security: b.listeners, Dial: b.options.Dial,

		Listener:         s.InterBrokerListener(),
		AskVersions:      !s.InterBrokerProtocol().EveryBrokerVerifies,
		SetupTimeout:     config.SocketConnectionSetupTimeout.Of(s),
		ControlTimeout:   config.ControllerSocketTimeout.Of(s),
		FetchTimeout:     config.ReplicaSocketTimeout.Of(s),
		RequestTimeout:   config.RequestTimeout.Of(s),
		FetchBufferBytes: config.ReplicaSocketReceiveBufferBytes.Of(s),
	}
}

func (b *Broker) controlListener() string {
	if name := b.settings.ControlPlaneListener(); name != "" {
		return name
	}
	return b.settings.InterBrokerListener()
}

func (b *Broker) linkToBroker(to znode.Broker) controller.Link {
	endpoint, found := to.Endpoint(b.controlListener())
	if !found {
		b.log.Error("a broker does not advertise the listener on which the controller must reach it",
			"broker", to.ID, "listener", b.controlListener())
		return peer.Unreachable(to.ID, b.controlListener())
	}
	return b.peers.Control(peer.Address{ID: to.ID, Host: endpoint.Host, Port: int32(endpoint.Port)}, b.controlListener())
}

// ownHandlers answers the broker's requests to itself. The controller can send
// its first before the handlers exist, as they in turn need the controller.
type ownHandlers struct{ broker *Broker }

func (o ownHandlers) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	select {
	case <-o.broker.wired:
		return o.broker.handlers.Request(ctx, req)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
