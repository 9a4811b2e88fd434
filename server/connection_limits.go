package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/millrace-broker/millrace/internal/config"
)

func (b *Broker) checkConnectionLimits(next *config.Broker) error {
	if config.MaxConnections.Of(next) == 0 && len(next.Listeners()) == 1 {
		return errors.New("with max.connections=0 nobody could connect to raise it again; use 1 or more")
	}
	_, err := resolveOverrides(b.stopping, next)
	return err
}

func (b *Broker) limitConnections(next *config.Broker) {
	overrides, err := resolveOverrides(b.stopping, next)
	if err != nil {
		b.log.Error("keeping the former limits on connections", "error", err)
		return
	}
	b.sockets.LimitConnections(config.MaxConnections.Of(next), config.MaxConnectionsPerIP.Of(next), overrides, next.ListenerMaxConnections)
}

func resolveOverrides(ctx context.Context, settings *config.Broker) (map[netip.Addr]int, error) {
	ctx, cancel := context.WithTimeout(ctx, config.RequestTimeout.Of(settings))
	defer cancel()
	byAddress := map[netip.Addr]int{}
	for host, limit := range settings.ConnectionOverrides() {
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
