package server

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/network"
)

func (b *Broker) bindListeners(ctx context.Context) error {
	s := b.settings
	overrides, err := resolveOverrides(ctx, s.ConnectionOverrides())
	if err != nil {
		return err
	}
	var endpoints []network.Endpoint
	for _, l := range s.Listeners() {
		betweenBrokers := l.Name == s.InterBrokerListener() || l.Name == s.ControlPlaneListener()
		endpoints = append(endpoints, network.Endpoint{
			Name: l.Name, Host: l.Host, Port: l.Port,
			MaxConnections: s.ListenerMaxConnections(l.Name), Exempt: betweenBrokers && len(s.Listeners()) > 1,
		})
	}
	b.sockets, err = network.Listen(endpoints, network.Limits{
		MaxRequestBytes:     config.SocketRequestMaxBytes.Of(s),
		MaxQueuedBytes:      config.QueuedMaxRequestBytes.Of(s),
		MaxParked:           config.MaxInflightRequests.Of(s),
		MaxConnections:      config.MaxConnections.Of(s),
		MaxConnectionsPerIP: config.MaxConnectionsPerIP.Of(s),
		PerIPOverrides:      overrides,
		IdleTimeout:         config.ConnectionsMaxIdle.Of(s),
		StallTimeout:        config.RequestReadTimeout.Of(s),
		SendBufferBytes:     config.SocketSendBufferBytes.Of(s),
		ReceiveBufferBytes:  config.SocketReceiveBufferBytes.Of(s),
	}, b.log)
	if err == nil {
		b.onStop(b.sockets.Close)
	}
	return err
}

func resolveOverrides(ctx context.Context, byHost map[string]int) (map[netip.Addr]int, error) {
	byAddress := map[netip.Addr]int{}
	for host, limit := range byHost {
		addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		if err != nil {
			return nil, fmt.Errorf("max.connections.per.ip.overrides names %q, which does not resolve; use its IP address: %w", host, err)
		}
		for _, address := range addresses {
			byAddress[address.Unmap()] = limit
		}
	}
	return byAddress, nil
}

// advertised fills in the hosts and ports that the settings leave to the machine.
func (b *Broker) advertised() (endpoints []znode.Endpoint, err error) {
	for _, l := range b.settings.AdvertisedListeners() {
		if l.Host == "" {
			if l.Host, err = os.Hostname(); err != nil {
				return nil, fmt.Errorf("this machine's name is unknown, so give one in advertised.listeners: %w", err)
			}
		}
		if l.Port == 0 {
			l.Port = int(b.sockets.Addr(l.Name).Port())
		}
		endpoints = append(endpoints, znode.Endpoint{Listener: l.Name, Host: l.Host, Port: l.Port, Protocol: l.Protocol})
	}
	return endpoints, nil
}
