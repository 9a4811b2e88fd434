package node

import (
	"cmp"
	"context"
	"errors"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/preflight"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/server/internal/network"
)

func (b *Broker) bindListeners(ctx context.Context) error {
	s := b.settings
	overrides, err := preflight.ResolveOverrides(ctx, s)
	if err != nil {
		return err
	}
	var endpoints []network.Endpoint
	if b.options.Dial == nil {
		endpoints = endpointsOf(s)
	}
	b.sockets, err = network.Bind(ctx, endpoints, network.Limits{
		MaxRequestBytes:     config.SocketRequestMaxBytes.Of(s),
		MaxQueuedBytes:      config.QueuedMaxRequestBytes.Of(s),
		MaxHandlingBytes:    config.MaxRequestHandlingBytes.Of(s),
		MaxUnreadBytes:      config.MaxUnreadReplyBytes.Of(s),
		MaxWaitingBytes:     config.MaxWaitingRequestBytes.Of(s),
		MaxSockets:          socketsAllowed(vfs.DescriptorLimit(), config.LogMaxOpenFiles.Of(s)),
		MaxParked:           config.MaxInflightRequests.Of(s),
		MaxConnections:      config.MaxConnections.Of(s),
		MaxConnectionsPerIP: config.MaxConnectionsPerIP.Of(s),
		PerIPOverrides:      overrides,
		IdleTimeout:         config.ConnectionsMaxIdle.Of(s),
		StallTimeout:        config.RequestReadTimeout.Of(s),
		DiskStalled:         b.anyDirStalled,
		SendBufferBytes:     config.SocketSendBufferBytes.Of(s),
		ReceiveBufferBytes:  config.SocketReceiveBufferBytes.Of(s),
	}, b.log)
	if err == nil {
		b.onStop(b.sockets.Close)
	}
	return err
}

func endpointsOf(s *config.Broker) (endpoints []network.Endpoint) {
	for _, l := range s.Listeners() {
		betweenBrokers := l.Name == s.InterBrokerListener() || l.Name == s.ControlPlaneListener()
		endpoints = append(endpoints, network.Endpoint{
			Name: l.Name, Host: l.Host, Port: l.Port,
			MaxConnections: s.ListenerMaxConnections(l.Name), Exempt: betweenBrokers && len(s.Listeners()) > 1,
		})
	}
	return endpoints
}

// socketsAllowed keeps descriptors from clients: those that logs may keep open,
// by default half, and some for other files and for the broker's own connections.
func socketsAllowed(descriptors, logFiles int) int {
	spare := descriptors/16 + 32
	return max(descriptors-cmp.Or(logFiles, descriptors/2)-spare, descriptors/8)
}

func (b *Broker) advertised(settings *config.Broker) ([]znode.Endpoint, error) {
	boundPort := func(listener string) int { return int(b.sockets.Addr(listener).Port()) }
	return preflight.Advertised(settings, b.machine, boundPort)
}

func (b *Broker) lookUpMachine() (preflight.Machine, error) {
	machine, err := preflight.ThisMachine(b.stopping)
	if machine.Doubt != "" {
		b.log.Warn(machine.Doubt)
	}
	return machine, err
}

func (b *Broker) checkConnectionLimits(next *config.Broker) error {
	if config.MaxConnections.Of(next) == 0 && len(next.Listeners()) == 1 {
		return errors.New("with max.connections=0 nobody could connect to raise it again; use 1 or more")
	}
	_, err := preflight.ResolveOverrides(b.stopping, next)
	return err
}

func (b *Broker) limitConnections(next *config.Broker) {
	overrides, err := preflight.ResolveOverrides(b.stopping, next)
	if err != nil {
		b.log.Error("keeping the former limits on connections", "error", err)
		return
	}
	b.sockets.LimitConnections(config.MaxConnections.Of(next), config.MaxConnectionsPerIP.Of(next), overrides, next.ListenerMaxConnections)
}
