package preflight

import (
	"context"
	"fmt"
	"net"
	"net/netip"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// Advertised fills in the hosts and ports that the settings leave to the machine.
func Advertised(
	settings *config.Broker, thisMachine func() (Machine, error), boundPort func(listener string) int,
) (endpoints []znode.Endpoint, err error) {
	for _, l := range settings.AdvertisedListeners() {
		if l.Host == "" {
			machine, err := thisMachine()
			if err != nil {
				return nil, err
			}
			l.Host = machine.Name
		}
		if l.Port == 0 {
			l.Port = boundPort(l.Name)
		}
		endpoints = append(endpoints, znode.Endpoint{Listener: l.Name, Host: l.Host, Port: l.Port, Protocol: l.Protocol})
	}
	return endpoints, nil
}

// ResolveOverrides returns max.connections.per.ip.overrides by address.
func ResolveOverrides(ctx context.Context, settings *config.Broker) (map[netip.Addr]int, error) {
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
